// sgtula.hpp: ownership, and exceptions in both directions.

#include <atomic>
#include <sgtula.hpp>

#include "harness.h"

namespace {

struct Bf16 {
  std::uint16_t bits;
};

struct Planted {};

template <class Exception, class Work>
Exception caught(Work work) {
  try {
    work();
  } catch (const Exception &exception) {
    return exception;
  }
  fail(__FILE__, __LINE__, "nothing was thrown");
  std::abort();
}

double normal_around_three(const double *x, double *h) {
  h[0] = x[0] - 3;
  return h[0] * h[0] / 2;
}

}  // namespace

template <>
struct sgtula::Format<Bf16> : std::integral_constant<sgtula_format, SGTULA_FORMAT_BF16> {};

static void an_optimizer_moves_saves_and_restores() {
  struct Model {
    float matrix[100] = {};
    Bf16 table[100] = {};
  } straight, resumed;
  float gradients[100];
  fill(gradients, 100, 1);
  auto optimizer_of = [&](Model &model) {
    sgtula::Optimizer optimizer(2);
    optimizer.add(sgtula_theopoula_default_config(),
                  {sgtula::tensor(model.matrix, gradients, 100)});
    CHECK(optimizer.add(sgtula_adamw_default_config(),
                        {sgtula::tensor(model.table, gradients, 100)}) == 1);
    return optimizer;
  };
  sgtula::Optimizer first = optimizer_of(straight), second = optimizer_of(resumed);
  auto config = first.theopoula(0);
  config.step_size = 0.003;
  first.set(0, config);
  CHECK(first.step() == 0);
  resumed = straight;
  second.restore(first.save());
  CHECK(second.steps() == 1 && second.theopoula(0).step_size == 0.003);

  sgtula::Optimizer moved = std::move(first);
  moved.step(), second.step();
  CHECK(SAME(straight, resumed) && straight.table[0].bits != 0);
  CHECK(caught<sgtula::Error>([&] { first.step(); }).status() == SGTULA_ERROR_NULL);
  auto error = caught<sgtula::Error>([&] { moved.restore({1, 2, 3}); });
  CHECK(error.status() == SGTULA_ERROR_SAVED_STATE && strstr(error.what(), "cut short"));
}

static void exceptions_cross_the_sampler_from_any_thread() {
  for (std::size_t threads : {1, 3}) {
    std::atomic<int> calls{0};
    auto config = sgtula_sampler_default_config();
    config.threads = threads;
    auto failing_once = [&](const double *x, double *h) {
      if (++calls == 500) throw Planted{};
      return normal_around_three(x, h);
    };
    sgtula::Sampler original({1, failing_once}, config), sampler = std::move(original);
    caught<Planted>([&] { (void)sampler.run(); });
    caught<Planted>([&] { (void)sampler.run([](double) -> bool { throw Planted{}; }); });
    auto stopped = caught<sgtula::Error>([&] { (void)sampler.run([](double) { return false; }); });
    CHECK(stopped.status() == SGTULA_ERROR_CALLBACK);
    sgtula::Run run = sampler.run();
    CHECK(run.converged() && fabs(run.statistics[0].mean - 3) < 0.1);
    CHECK(sampler.draws().size() == 4000);
    caught<sgtula::Error>([&] { (void)original.run(); });
  }
  sgtula::Potential throwing(1, [](const double *, double *) -> double { throw Planted{}; });
  caught<Planted>([&] { sgtula::Sampler sampler(throwing); });
  caught<Planted>([&] { sgtula::minimize(throwing); });
}

static void bounds_and_verdicts_arrive() {
  sgtula::Potential potential(1, normal_around_three);
  potential.upper = {1, 2};
  caught<sgtula::Error>([&] { sgtula::minimize(potential); });
  potential.upper = {1};
  CHECK(fabs(sgtula::minimize(potential).value - 2) < 1e-6);

  auto config = sgtula_sampler_default_config();
  config.draws = 20;
  sgtula::Run run = sgtula::Sampler(potential, config).run();
  CHECK(!run.converged() && run.statistics[0].quantiles[2] < 1);
}

static void minibatches_are_chosen_by_their_keys() {
  double error = 0;
  bool fails = false;
  sgtula::Potential potential(
      1, [&](const double *x, double *h) { return h[0] = x[0] - 3 + error, NAN; });
  potential.oracle = SGTULA_ORACLE_MINIBATCH;
  potential.select_batch = [&](std::uint64_t seed, std::uint64_t stream, std::uint64_t step) {
    if (fails) throw Planted{};
    error = (seed + stream + step) * 0x9E3779B97F4A7C15u >> 63 ? 0.1 : -0.1;
  };
  auto config = sgtula_sampler_default_config();
  config.method = SGTULA_METHOD_COORDINATEWISE;
  sgtula::Sampler sampler(potential, config);
  sgtula::Run run = sampler.run();
  CHECK(error != 0 && fabs(run.statistics[0].mean - 3) < 0.1 &&
        fabs(run.statistics[0].sd - 1) < 0.1);
  fails = true;
  sampler.extend(2000);
  caught<Planted>([&] { (void)sampler.run(); });
}

int main() {
  RUN(an_optimizer_moves_saves_and_restores);
  RUN(exceptions_cross_the_sampler_from_any_thread);
  RUN(bounds_and_verdicts_arrive);
  RUN(minibatches_are_chosen_by_their_keys);
}
