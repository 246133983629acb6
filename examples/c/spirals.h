// A task for the trainers: a network with one hidden layer learns which of two interlocked spirals
// a point lies on. Nothing here depends on sgtula.

#ifndef SPIRALS_H
#define SPIRALS_H

#include <math.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

// The weights are one array, in which each hidden unit has these four in a row.
enum { FROM_X, FROM_Y, BIAS, TO_OUTPUT, PER_UNIT };
enum { UNITS = 32, PARAMETERS = UNITS * PER_UNIT, BATCH = 32 };

typedef struct {
  float x, y;
  float arm;  // 1 or -1
} Point;

// Between -1 and 1, by Knuth's linear congruential generator.
static inline float uniform(uint64_t *random) {
  *random = *random * 6364136223846793005u + 1442695040888963407u;
  return (float)(*random >> 40) / (1 << 23) - 1;
}

static inline Point draw_point(uint64_t *random) {
  Point point;
  float radius = 1.2f + uniform(random), angle = 4 * radius;
  point.arm = uniform(random) < 0 ? -1 : 1;
  point.x = point.arm * radius * cosf(angle) + 0.1f * uniform(random);
  point.y = point.arm * radius * sinf(angle) + 0.1f * uniform(random);
  return point;
}

static inline void initialise(float *weights, uint64_t *random) {
  for (int i = 0; i < PARAMETERS; i++) {
    weights[i] = uniform(random) * (i % PER_UNIT == TO_OUTPUT ? 0.1f : 2);
  }
}

// Returns the log-odds that the point is on arm 1, and writes the hidden units' activations.
static inline float forward(const float *weights, Point point, float *hidden) {
  float logit = 0;
  for (int unit = 0; unit < UNITS; unit++) {
    const float *w = weights + unit * PER_UNIT;
    hidden[unit] = tanhf(w[FROM_X] * point.x + w[FROM_Y] * point.y + w[BIAS]);
    logit += w[TO_OUTPUT] * hidden[unit];
  }
  return logit;
}

// Returns the mean cross-entropy of a fresh batch, and writes its gradient.
static inline float backward(const float *weights, float *gradients, uint64_t *random) {
  float loss = 0, hidden[UNITS];
  memset(gradients, 0, PARAMETERS * sizeof *gradients);
  for (int example = 0; example < BATCH; example++) {
    Point point = draw_point(random);
    float margin = point.arm * forward(weights, point, hidden);
    loss += (fmaxf(-margin, 0) + log1pf(expf(-fabsf(margin)))) / BATCH;
    float by_logit = -point.arm / (1 + expf(margin)) / BATCH;
    for (int unit = 0; unit < UNITS; unit++) {
      float *g = gradients + unit * PER_UNIT;
      float by_sum =
          by_logit * weights[unit * PER_UNIT + TO_OUTPUT] * (1 - hidden[unit] * hidden[unit]);
      g[FROM_X] += by_sum * point.x;
      g[FROM_Y] += by_sum * point.y;
      g[BIAS] += by_sum;
      g[TO_OUTPUT] += by_logit * hidden[unit];
    }
  }
  return loss;
}

// Prints the accuracy on fresh points, and returns whether it is at least 98%.
static inline bool has_learnt(const float *weights, uint64_t *random) {
  const int points = 2000;
  int right = 0;
  float hidden[UNITS];
  for (int i = 0; i < points; i++) {
    Point point = draw_point(random);
    right += point.arm * forward(weights, point, hidden) > 0;
  }
  printf("accuracy on %d new points: %.1f%%\n", points, 100.0 * right / points);
  return right >= 0.98 * points;
}

#endif  // SPIRALS_H
