// Estimates a quantity and its noise from readings with two outliers. Laplace errors make the
// estimate robust, and give the potential a kink at every reading. The sampler's means and standard
// deviations must agree with those from quadrature.
//
//   c++ -std=c++17 sampler.cpp $(pkg-config --cflags --libs sgtula)

#include <array>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <sgtula.hpp>

namespace {

constexpr std::array readings{9.8, 10.3, 9.9, 10.1, 10.4, 9.6, 10.0, 14.9, 10.2, 9.7, 10.1, 12.5};
constexpr double count = readings.size();
enum Coordinate { location, scale, dimension };

// The negative log-posterior, with a flat prior on the location and 1 / scale on the scale.
double potential(const double *x, double *subgradient) {
  double distance = 0, slope = 0;
  for (double reading : readings) {
    distance += std::abs(x[location] - reading);
    slope += x[location] > reading ? 1 : -1;
  }
  subgradient[location] = slope / x[scale];
  subgradient[scale] = (count + 1 - distance / x[scale]) / x[scale];
  return (count + 1) * std::log(x[scale]) + distance / x[scale];
}

struct Moments {
  double mean, sd;
};

// By the midpoint rule, on a box that holds all but a negligible share of the posterior.
Moments integrate(Coordinate coordinate) {
  constexpr double spacing = 0.02;
  double mass = 0, sum = 0, squares = 0, x[dimension], unused[dimension];
  for (x[location] = 6 + spacing / 2; x[location] < 14; x[location] += spacing) {
    for (x[scale] = spacing / 2; x[scale] < 8; x[scale] += spacing) {
      double density = std::exp(-potential(x, unused));
      mass += density;
      sum += density * x[coordinate];
      squares += density * x[coordinate] * x[coordinate];
    }
  }
  double mean = sum / mass;
  return {mean, std::sqrt(squares / mass - mean * mean)};
}

bool agrees(const char *name, const sgtula_statistics &sampled, Moments exact) {
  std::printf("%-8s  sampled %7.4f +- %.4f  exact %7.4f +- %.4f  ESS %.0f\n", name, sampled.mean,
              sampled.sd, exact.mean, exact.sd, sampled.ess_bulk);
  return std::abs(sampled.mean - exact.mean) < 4 * sampled.mcse_mean &&
         std::abs(sampled.sd - exact.sd) < 4 * sampled.mcse_sd;
}

}  // namespace

int main() try {
  sgtula::Potential posterior(dimension, potential);
  posterior.lower = {-INFINITY, 0};

  sgtula_sampler_config config = sgtula_sampler_default_config();
  config.draws = 4000;
  config.seed = 1;
  config.threads = 2;  // The potential writes nothing that is shared.

  sgtula::Run run = sgtula::Sampler(posterior, config).run();
  if (!run.converged()) {
    std::fprintf(stderr, "%s\n", run.problems.c_str());
    return EXIT_FAILURE;
  }
  bool right = agrees("location", run.statistics[location], integrate(location));
  right &= agrees("scale", run.statistics[scale], integrate(scale));
  return right ? EXIT_SUCCESS : EXIT_FAILURE;
} catch (const sgtula::Error &error) {
  std::fprintf(stderr, "sgtula: %s\n", error.what());
  return EXIT_FAILURE;
}
