/* SG-TULAc as a C programmer would write it: PCG32, and Box-Muller from newlib with both draws
 * used. It has no guards. The program counts its instructions on QEMU's mps2-an386. */

#include <math.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

#include "../c/board.h"

struct chain {
  float step_size, mu, root_step, noise_scale;
  uint64_t state;
  float spare;
  int has_spare;
};

static float uniform(struct chain *chain) {
  uint64_t old = chain->state;
  chain->state = old * 6364136223846793005u + 1442695040888963407u;
  uint32_t word = (uint32_t)((old >> 18 ^ old) >> 27), turn = (uint32_t)(old >> 59);
  word = word >> turn | word << (-turn & 31);
  return ((float)word + 0.5f) * 0x1p-32f;
}

static float normal(struct chain *chain) {
  chain->has_spare = !chain->has_spare;
  if (!chain->has_spare) return chain->spare;
  float radius = sqrtf(-2.0f * logf(uniform(chain))), angle = 6.2831853f * uniform(chain);
  chain->spare = radius * sinf(angle);
  return radius * cosf(angle);
}

__attribute__((noipa)) void step(struct chain *chain, float *x, const float *h, size_t dimension) {
  for (size_t i = 0; i < dimension; i++) {
    float residual = h[i] - chain->mu * x[i];
    float drift = residual / (1.0f + chain->root_step * fabsf(residual)) + chain->mu * x[i];
    x[i] += chain->noise_scale * normal(chain) - chain->step_size * drift;
  }
}

enum { MOST_DIMENSION = 200, COORDINATE_STEPS = 40000 };

/* The same chain as raw-step.rs counts. */
static void count(size_t dimension) {
  struct chain chain = {0.01f, 1.0f, 0.1f, sqrtf(0.02f), dimension, 0.0f, 0};
  static float x[MOST_DIMENSION], h[MOST_DIMENSION];
  uint32_t ticks = 0, coordinates = 0;
  for (size_t i = 0; i < dimension; i++) x[i] = 0.5f;
  for (; coordinates < COORDINATE_STEPS; coordinates += dimension) {
    for (size_t i = 0; i < dimension; i++) h[i] = x[i] * x[i] * x[i] - x[i] + copysignf(1, x[i]);
    uint32_t start = now();
    step(&chain, x, h, dimension);
    ticks += ticks_since(start);
  }
  unsigned tenths = tenths_of_instructions(ticks, coordinates);
  iprintf("call, d = %u: mean %u.%u a coordinate\n", dimension, tenths / 10, tenths % 10);
}

int main(void) {
  static const size_t dimensions[] = {1, 2, 3, 5, 8, 12, 30, MOST_DIMENSION};
  for (size_t i = 0; i < sizeof dimensions / sizeof *dimensions; i++) count(dimensions[i]);
  return EXIT_SUCCESS;
}
