// A C firmware that estimates a sensor's offset and noise from readings with outliers, one step at
// a time, and checks the answer by quadrature. It then counts the instructions of the raw step.

#include <math.h>
#include <sgtula.h>
#include <stdio.h>
#include <stdlib.h>

#include "board.h"

enum { OFFSET, NOISE, DIMENSION, MOST_STEPS = 50000 };

// Millivolts at rest. Two are glitches.
static const float READINGS[] = {1651.2f, 1649.7f, 1650.4f, 1652.1f, 1648.8f, 1650.9f, 1683.5f,
                                 1649.3f, 1651.6f, 1650.1f, 1627.0f, 1650.7f, 1649.9f, 1651.0f};
enum { COUNT = sizeof READINGS / sizeof *READINGS };

static void require(int holds, const char *otherwise) {
  if (holds) return;
  iprintf("WRONG: %s\n", otherwise);
  exit(EXIT_FAILURE);
}

static void check(sgtula_status status) { require(status == SGTULA_OK, sgtula_last_error()); }

static float total_error(float offset) {
  float total = 0;
  for (int i = 0; i < COUNT; i++) total += fabsf(READINGS[i] - offset);
  return total;
}

// Laplace errors, whose heavy tails forgive the glitches, and a prior of 1 / noise.
static int potential(void *userdata, const float *x, size_t dimension, float *value, float *h) {
  (void)userdata, (void)dimension;
  float scaled_error = total_error(x[OFFSET]) / x[NOISE], signs = 0;
  for (int i = 0; i < COUNT; i++) signs += copysignf(1, x[OFFSET] - READINGS[i]);
  *value = (COUNT + 1) * logf(x[NOISE]) + scaled_error;
  h[OFFSET] = signs / x[NOISE];
  h[NOISE] = (COUNT + 1 - scaled_error) / x[NOISE];
  return 0;
}

// With the noise integrated out, the offset's density is total_error^-COUNT. Given the offset, the
// noise is inverse gamma.
static void integrate(float means[DIMENSION], float sds[DIMENSION]) {
  const float centre = READINGS[2];
  float mass = 0, first[DIMENSION] = {0}, second[DIMENSION] = {0};
  for (int point = -2000; point <= 2000; point++) {
    float shift = 0.01f * (float)point, error = total_error(centre + shift);
    float weight = expf(-COUNT * logf(error / total_error(centre)));
    mass += weight;
    first[OFFSET] += weight * shift;
    second[OFFSET] += weight * shift * shift;
    first[NOISE] += weight * error / (COUNT - 1);
    second[NOISE] += weight * error * error / ((COUNT - 1) * (COUNT - 2));
  }
  for (int i = 0; i < DIMENSION; i++) {
    means[i] = first[i] / mass;
    sds[i] = sqrtf(second[i] / mass - means[i] * means[i]);
  }
  means[OFFSET] += centre;
}

static void calibrate(void) {
  static sgtula_chain chain;
  static float memory[SGTULA_CHAIN_FLOATS * DIMENSION];
  static const float lower[DIMENSION] = {-INFINITY, 0}, start[DIMENSION] = {0, 1};
  sgtula_chain_config config = sgtula_chain_default_config();
  config.dimension = DIMENSION;
  config.evaluate = potential;
  config.lower = lower;
  check(sgtula_chain_init(&chain, &config, start, memory, sizeof memory / sizeof *memory));

  sgtula_chain_health health = {0};
  uint32_t steps = 0, worst = 0;
  uint64_t total = 0;
  while (!health.is_trustworthy || health.effective_draws < 2000) {
    uint32_t began = now();
    check(sgtula_chain_step(&chain, NULL, NULL));
    uint32_t ticks = ticks_since(began);
    total += ticks;
    worst = ticks > worst ? ticks : worst;
    require(++steps < MOST_STEPS, "the chain never became trustworthy");
    if (steps % 500 == 0) check(sgtula_chain_get_health(&chain, &health));
  }
  iprintf("sgtula_chain_step, %lu steps: mean %u and worst %u instructions\n", steps,
          tenths_of_instructions(total, steps) / 10, tenths_of_instructions(worst, 1) / 10);

  float means[DIMENSION], sds[DIMENSION];
  integrate(means, sds);
  for (size_t i = 0; i < DIMENSION; i++) {
    sgtula_chain_estimate found;
    check(sgtula_chain_get_estimate(&chain, i, &found));
    iprintf("%s: %ld +- %ld uV, and by quadrature %ld +- %ld\n", i == OFFSET ? "offset" : "noise",
            lroundf(1000 * found.mean), lroundf(1000 * found.sd), lroundf(1000 * means[i]),
            lroundf(1000 * sds[i]));
    require(fabsf(found.mean - means[i]) < 0.1f * sds[i], "a mean");
    require(fabsf(found.sd / sds[i] - 1) < 0.1f, "a standard deviation");
  }
}

// On u = x^2 / 2 the residual is zero, so the chain's variance is exactly 1 / (1 - step_size / 2).
static void count_raw_steps(size_t dimension) {
  static float x[200], h[200];
  sgtula_stepper stepper;
  check(sgtula_stepper_init(&stepper, x, h, dimension, 0.2f, 1, 1, dimension, 0));
  float squares = 0;
  uint32_t coordinates = 0, ticks = 0;
  for (; coordinates < 40000; coordinates += dimension) {
    for (size_t i = 0; i < dimension; i++) squares += (h[i] = x[i]) * x[i];
    uint32_t began = now();
    sgtula_status status = sgtula_stepper_step(&stepper);
    ticks += ticks_since(began);
    check(status);
  }
  unsigned tenths = tenths_of_instructions(ticks, coordinates);
  iprintf("sgtula_stepper_step, d = %u: mean %u.%u a coordinate\n", dimension, tenths / 10,
          tenths % 10);
  require(fabsf(squares / (float)coordinates * 0.9f - 1) < 0.07f, "the stepper's variance");
}

// From a weight of 1 and a gradient of 1, the boosted map's two factors come to 0.28 / 1.018.
static void optimise(void) {
  sgtula_theopoula_config config = sgtula_theopoula_default_config();
  float weight = 1, gradient = 1, momentum = 0;
  check(sgtula_theopoula_step_f32(&config, 0, &weight, &gradient, &momentum, 1, NULL));
  require(fabsf(weight - (0.999f - 0.01f / 0.18f * 0.28f / 1.018f)) < 1e-6f,
          "the optimiser's step");
  sgtula_status status =
      sgtula_theopoula_step_f32(&config, 1, &weight, &weight, &momentum, 1, NULL);
  require(status == SGTULA_ERROR_OVERLAP, "an overlap was let through");
  iprintf("refused: %s\n", sgtula_last_error());
}

int main(void) {
  calibrate();
  count_raw_steps(3);
  count_raw_steps(12);
  count_raw_steps(200);
  optimise();
  return EXIT_SUCCESS;
}
