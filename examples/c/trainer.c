// Trains a small network by SG-TheoPouLA, on arrays that it owns. It fails unless it learns.
//
//   cc trainer.c $(pkg-config --cflags --libs sgtula) -lm

#include <sgtula.h>
#include <stdio.h>
#include <stdlib.h>

#include "spirals.h"

enum { WARMUP_STEPS = 40, STEPS = 2000 };

static void check(sgtula_status status) {
  if (status == SGTULA_OK) return;
  fprintf(stderr, "sgtula: %s\n", sgtula_last_error());
  exit(EXIT_FAILURE);
}

int main(void) {
  float weights[PARAMETERS], gradients[PARAMETERS], momentum[PARAMETERS] = {0};
  uint64_t random = 1;
  initialise(weights, &random);

  sgtula_theopoula_config peak = sgtula_theopoula_default_config();
  peak.step_size = 0.1;  // Each weight moves by about 0.1^1.5 = 0.03 a step.
  peak.weight_decay = 0.001;
  sgtula_schedule schedule = sgtula_default_schedule(WARMUP_STEPS, STEPS);

  for (int step = 0; step < STEPS; step++) {
    float loss = backward(weights, gradients, &random);
    if (step % 250 == 0) printf("step %4d: loss %.4f\n", step, loss);

    sgtula_theopoula_config config;
    size_t skipped;
    check(sgtula_schedule_theopoula(&schedule, &peak, step, &config));
    check(sgtula_theopoula_step_f32(&config, step, weights, gradients, momentum, PARAMETERS,
                                    &skipped));
    if (skipped > 0) fprintf(stderr, "step %d: %zu gradients were not finite\n", step, skipped);
  }
  return has_learnt(weights, &random) ? EXIT_SUCCESS : EXIT_FAILURE;
}
