// The stepper and the chain, whose state is the caller's. examples/firmware/c has them on a chip.

#include "harness.h"

enum { D = 2, FLOATS = SGTULA_CHAIN_FLOATS * D };

static void a_stepper_tames_counts_and_refuses(void) {
  float x[3] = {1e30f, 5, 5}, h[3] = {INFINITY, NAN, 7};
  sgtula_stepper stepper = {{0}, 0};
  REFUSED(sgtula_stepper_step(&stepper), INVALID, "initialised");
  REFUSED(sgtula_stepper_step(NULL), NULL, "stepper");
  REFUSED(sgtula_stepper_init(&stepper, x, x + 1, 2, 0.04f, 1, 1, 0, 0), OVERLAP, "subgradient");
  OK(sgtula_stepper_init(&stepper, x, h, 3, 0.04f, 1, INFINITY, 0, 0));
  REFUSED(sgtula_stepper_init(&stepper, x, h, 3, 0.25f, 1, 1, 0, 0), INVALID, "step_size");
  OK(sgtula_stepper_step(&stepper));
  CHECK(fabs(x[0] / 0.96e30 - 1) < 1e-6 && x[1] == 5 && stepper.skipped == 1);
  CHECK(fabs(x[2] - (5 - 0.04 * (2 / 1.4 + 5))) < 1e-6);
  sgtula_stepper copy = stepper;
  REFUSED(sgtula_stepper_step(&copy), INVALID, "copied");

  float after[3][3] = {{0}};
  for (unsigned stream = 0; stream < 3; stream++) {
    OK(sgtula_stepper_init(&stepper, after[stream], h, 3, 0.04f, 1, 1, 9, stream % 2));
    OK(sgtula_stepper_step(&stepper));
  }
  CHECK(SAME(after[0], after[2]) && !SAME(after[0], after[1]));
}

static sgtula_chain chain;
static float memory[FLOATS];
static int calls, fail_at;

// x[0] is normal, with mean 300 and standard deviation 0.1. x[1] is uniform between its bounds.
static int evaluate(void *userdata, const float *x, size_t dimension, float *value, float *h) {
  CHECK(userdata == &calls && dimension == D && x[1] > 2 && x[1] < 8);
  if (++calls == 5) REFUSED(sgtula_chain_step(&chain, NULL, NULL), BUSY, "in use");
  h[0] = 100 * (x[0] - 300), h[1] = 0;
  *value = h[0] * (x[0] - 300) / 2;
  return calls == fail_at;
}

static const float LOWER[D] = {-INFINITY, 2}, UPPER[D] = {INFINITY, 8}, START[D] = {0, 3};

static sgtula_chain_config config_with_potential(void) {
  sgtula_chain_config config = sgtula_chain_default_config();
  config.dimension = D, config.evaluate = evaluate, config.userdata = &calls;
  config.lower = LOWER, config.upper = UPPER;
  return config;
}

static void a_chain_finds_the_moments_in_bounded_steps(void) {
  sgtula_chain_config config = config_with_potential();
  sgtula_chain_estimate estimate;
  sgtula_chain_health health;
  OK(sgtula_chain_init(&chain, &config, START, memory, FLOATS));
  REFUSED(sgtula_chain_get_estimate(&chain, 0, &estimate), INVALID, "warm-up");
  fail_at = calls + 1;
  REFUSED(sgtula_chain_step(&chain, NULL, NULL), CALLBACK, "evaluate");

  double sum = 0;
  uint32_t draws = 0, is_draw;
  for (int step = 0; step < 20000; step++) {
    float position[D];
    int before = calls;
    OK(sgtula_chain_step(&chain, position, &is_draw));
    CHECK(calls - before <= 5);
    draws += is_draw, sum += is_draw * position[1];
  }
  OK(sgtula_chain_get_health(&chain, &health));
  CHECK(health.is_trustworthy && health.draws == draws && draws < 19500 && health.undefined == 0);
  const double means[D] = {300, 5}, sds[D] = {0.1, sqrt(3)};
  for (size_t i = 0; i < D; i++) {
    OK(sgtula_chain_get_estimate(&chain, i, &estimate));
    CHECK(estimate.effective_draws >= health.effective_draws && health.effective_draws > 1000);
    CHECK(fabs(estimate.mean - means[i]) < 4 * estimate.monte_carlo_error);
    CHECK(fabs(estimate.sd / sds[i] - 1) < 0.05);
  }
  CHECK(fabs(sum / draws - estimate.mean) < 1e-3);
}

static void bad_chains_are_refused(void) {
  sgtula_chain_config config = config_with_potential();
  sgtula_chain_estimate estimate;
  REFUSED(sgtula_chain_get_estimate(&chain, D, &estimate), INVALID, "coordinate");
  REFUSED(sgtula_chain_step(&chain, memory, NULL), OVERLAP, "memory");
  REFUSED(sgtula_chain_init(&chain, &config, START, memory, FLOATS - 1), INVALID, "floats");
  REFUSED(sgtula_chain_init(&chain, &config, memory, memory, FLOATS), OVERLAP, "start");
  REFUSED(sgtula_chain_init(&chain, &config, START, NULL, FLOATS), NULL, "memory");
  OK(sgtula_chain_step(&chain, NULL, NULL));

  float upper[D] = {INFINITY, 8};
  config.upper = upper;
  OK(sgtula_chain_init(&chain, &config, START, memory, FLOATS));
  REFUSED(sgtula_chain_step(&chain, upper, NULL), OVERLAP, "upper");

  REFUSED(sgtula_chain_init(&chain, &config, UPPER, memory, FLOATS), INVALID, "start");
  REFUSED(sgtula_chain_step(&chain, NULL, NULL), INVALID, "initialised");
  config.retries = 256;
  REFUSED(sgtula_chain_init(&chain, &config, START, memory, FLOATS), INVALID, "retries");
  config = sgtula_chain_default_config();
  REFUSED(sgtula_chain_init(&chain, &config, START, memory, FLOATS), NULL, "evaluate");
}

int main(void) {
  RUN(a_stepper_tames_counts_and_refuses);
  RUN(a_chain_finds_the_moments_in_bounded_steps);
  RUN(bad_chains_are_refused);
}
