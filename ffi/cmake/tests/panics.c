// Makes sgtula and another Rust library panic in one program. Each must catch its own.

#include <sgtula.h>
#include <stdbool.h>
#include <string.h>
#include <time.h>

bool neighbour_catches_a_panic(void);

// Rust panics when the clock fails, and the sampler reads it to report progress.
int clock_gettime(clockid_t clock, struct timespec *time) {
  (void)clock, (void)time;
  return -1;
}

static int parabola(void *userdata, const double *x, size_t dimension, double *u, double *slope) {
  (void)userdata, (void)dimension;
  *u = *x * *x / 2;
  *slope = *x;
  return 0;
}

int main(void) {
  sgtula_potential potential = {.dimension = 1, .evaluate = parabola};
  sgtula_sampler_config config = sgtula_sampler_default_config();
  sgtula_sampler *sampler = NULL;
  sgtula_status status = sgtula_sampler_new(&potential, &config, NULL, &sampler);
  if (status == SGTULA_OK) status = sgtula_sampler_run(sampler, NULL, NULL);
  sgtula_sampler_free(sampler);
  bool caught = status == SGTULA_ERROR_INTERNAL && strstr(sgtula_last_error(), "a bug in sgtula");
  return caught && neighbour_catches_a_panic() ? 0 : 1;
}
