// The C and C++ sides of benches/peers/sampling.py. For each line of input, it samples the double
// well once, and prints the seconds per evaluation.
//
//   sampler c|c++ DIMENSION THIN

#include <chrono>
#include <iostream>
#include <numeric>
#include <sgtula.hpp>
#include <string>

namespace {

double double_well(const double *x, std::size_t dimension, double *subgradient) {
  double square = std::transform_reduce(x, x + dimension, x, 0.0);
  for (std::size_t i = 0; i < dimension; i++) subgradient[i] = (square - 1) * x[i];
  return square * (square / 4 - 0.5);
}

sgtula_summary from_c(std::size_t dimension, const sgtula_sampler_config &config) {
  sgtula_potential potential{};
  potential.dimension = dimension;
  potential.evaluate = [](void *, const double *x, std::size_t n, double *value, double *h) {
    *value = double_well(x, n, h);
    return 0;
  };
  sgtula_sampler *sampler;
  sgtula::check(sgtula_sampler_new(&potential, &config, nullptr, &sampler));
  sgtula_status status = sgtula_sampler_run(sampler, nullptr, nullptr);
  if (status != SGTULA_ERROR_NOT_CONVERGED) sgtula::check(status);
  sgtula_summary summary;
  sgtula::check(sgtula_sampler_summary(sampler, &summary));
  sgtula_sampler_free(sampler);
  return summary;
}

sgtula_summary from_cpp(std::size_t dimension, const sgtula_sampler_config &config) {
  auto function = [=](const double *x, double *h) { return double_well(x, dimension, h); };
  return sgtula::Sampler({dimension, function}, config).run().summary;
}

}  // namespace

int main(int count, char **arguments) {
  if (count != 4) return 2;
  auto sample = std::string(arguments[1]) == "c" ? from_c : from_cpp;
  sgtula_sampler_config config = sgtula_sampler_default_config();
  config.thin = std::stoul(arguments[3]);
  config.attempts = 1;
  config.threads = 1;
  for (std::string line; std::getline(std::cin, line);) {
    auto start = std::chrono::steady_clock::now();
    double evaluations = sample(std::stoul(arguments[2]), config).evaluations;
    std::chrono::duration<double> taken = std::chrono::steady_clock::now() - start;
    std::cout << taken.count() / evaluations << std::endl;
  }
}
