// What the C tests share.

#ifndef HARNESS_H
#define HARNESS_H

#include <math.h>
#include <sgtula.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define CHECK(condition) ((condition) ? (void)0 : fail(__FILE__, __LINE__, #condition))
#define OK(call) CHECK((call) == SGTULA_OK)
// The call must fail with SGTULA_ERROR_`status`, and a text that has `cause` in it.
#define REFUSED(call, status, cause) FAILS(call, SGTULA_ERROR_##status, cause)
#define FAILS(call, code, cause) CHECK((call) == (code) && strstr(sgtula_last_error(), cause))
#define SAME(a, b) (sizeof(a) == sizeof(b) && memcmp(&(a), &(b), sizeof(a)) == 0)
#define RUN(test) (test(), printf("ok %s\n", #test), fflush(stdout))

static inline void fail(const char *file, int line, const char *condition) {
  fprintf(stderr, "%s:%d: %s\nlast error: %s\n", file, line, condition, sgtula_last_error());
  exit(1);
}

// Values within (-1, 1) that depend only on `seed` and the place.
static inline void fill(float *values, size_t length, uint32_t seed) {
  for (size_t i = 0; i < length; i++) {
    seed = seed * 1664525u + 1013904223u;
    values[i] = (float)(seed >> 8) / 8388608.0f - 1.0f;
  }
}

static inline uint16_t truncated_to_bf16(float value) {
  uint32_t bits;
  memcpy(&bits, &value, sizeof bits);
  return (uint16_t)(bits >> 16);
}

// Any buffer may be null.
static inline sgtula_tensor f32_tensor(size_t length, float *weights, const float *gradients,
                                       float *momentum) {
  sgtula_tensor tensor;
  memset(&tensor, 0, sizeof tensor);
  tensor.length = length;
  tensor.weights.data = weights;
  tensor.gradients.data = gradients;
  tensor.momentum.data = momentum;
  tensor.weights.format = tensor.gradients.format = tensor.momentum.format = SGTULA_FORMAT_F32;
  return tensor;
}

static inline sgtula_langevin_config langevin_config(sgtula_scheme scheme) {
  sgtula_langevin_config config = sgtula_langevin_default_config();
  config.step_size = 0.01;
  config.mu = 1;
  config.scheme = scheme;
  return config;
}

#endif
