// Sampling and minimising through callbacks.

#define _POSIX_C_SOURCE 200809L

#include <pthread.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#include "harness.h"

enum { D = 2, CHAINS = 4, DRAWS = 1000 };

// x[0] is Laplace around 50, with variance 2. x[1] is positive, and Gamma(3, 1).
static const double LOWER[D] = {-INFINITY, 0};
static pthread_t main_thread;

typedef struct {
  long calls, fail_at;
} Counter;

static int evaluate(void *userdata, const double *x, size_t dimension, double *value, double *h) {
  Counter *counter = userdata;
  if (counter) {
    CHECK(pthread_equal(pthread_self(), main_thread));
    if (++counter->calls == counter->fail_at) return 42;
  }
  CHECK(dimension == D && x[1] >= 0);
  *value = fabs(x[0] - 50) + x[1] - 2 * log(x[1]);
  h[0] = x[0] > 50 ? 1 : -1;
  h[1] = 1 - 2 / x[1];
  return 0;
}

static sgtula_potential potential_of(Counter *counter) {
  return (sgtula_potential){
      .dimension = D, .evaluate = evaluate, .userdata = counter, .lower = LOWER};
}

static double expected[CHAINS][DRAWS][D], found[CHAINS][DRAWS][D];

static void finish_and_compare(sgtula_sampler *sampler) {
  OK(sgtula_sampler_run(sampler, NULL, NULL));
  memset(found, 0, sizeof found);
  OK(sgtula_sampler_draws(sampler, &found[0][0][0], CHAINS * DRAWS * D));
  CHECK(SAME(found, expected));
  sgtula_sampler_free(sampler);
}

static void the_defaults_find_the_moments_on_the_calling_thread(void) {
  Counter counter = {0, -1};
  sgtula_potential potential = potential_of(&counter);
  sgtula_sampler_config config = sgtula_sampler_default_config();
  sgtula_sampler *sampler;
  sgtula_summary summary;
  sgtula_statistics statistics[D];
  OK(sgtula_sampler_new(&potential, &config, NULL, &sampler));
  REFUSED(sgtula_sampler_summary(sampler, &summary), INVALID, "finished");
  OK(sgtula_sampler_run(sampler, NULL, NULL));
  OK(sgtula_sampler_summary(sampler, &summary));
  CHECK(labs((long)summary.evaluations - counter.calls) <= 2 * CHAINS && summary.acceptance > 0.5);
  REFUSED(sgtula_sampler_statistics(sampler, statistics, D - 1), INVALID, "2 are needed");
  OK(sgtula_sampler_statistics(sampler, statistics, D));
  const double means[D] = {50, 3}, variances[D] = {2, 3};
  for (int i = 0; i < D; i++) {
    CHECK(statistics[i].mcse_mean < 0.1 && statistics[i].r_hat < 1.01);
    CHECK(fabs(statistics[i].mean - means[i]) < 4 * statistics[i].mcse_mean);
    CHECK(fabs(statistics[i].sd - sqrt(variances[i])) < 4 * statistics[i].mcse_sd);
  }
  REFUSED(sgtula_sampler_draws(sampler, &expected[0][0][0], 5), INVALID, "8000 are needed");
  OK(sgtula_sampler_draws(sampler, &expected[0][0][0], CHAINS * DRAWS * D));
  double sum = 0;
  for (int chain = 0; chain < CHAINS; chain++) {
    for (int draw = 0; draw < DRAWS; draw++) sum += expected[chain][draw][1];
  }
  CHECK(fabs(sum / (CHAINS * DRAWS) - statistics[1].mean) < 1e-10);

  size_t draws;
  OK(sgtula_sampler_extend(sampler, 2 * DRAWS));
  OK(sgtula_sampler_run(sampler, NULL, NULL));
  OK(sgtula_sampler_draw_count(sampler, &draws));
  CHECK(draws == 2 * DRAWS);
  sgtula_sampler_free(sampler);
}

static void threads_change_no_draw(void) {
  sgtula_potential potential = potential_of(NULL);
  sgtula_sampler_config config = sgtula_sampler_default_config();
  config.threads = 3;
  sgtula_sampler *sampler;
  OK(sgtula_sampler_new(&potential, &config, NULL, &sampler));
  finish_and_compare(sampler);
}

static int reenter_and_stop_later(void *sampler, double done) {
  static int calls;
  CHECK(done >= 0 && done <= 1);
  REFUSED(sgtula_sampler_extend(sampler, 5), BUSY, "another call");
  return ++calls > 1;
}

static void a_stopped_run_resumes_from_its_directory(void) {
  Counter counter = {0, -1};
  sgtula_potential potential = potential_of(&counter);
  sgtula_sampler_config config = sgtula_sampler_default_config();
  sgtula_sampler *sampler, *other = NULL;
  OK(sgtula_sampler_new(&potential, &config, "run", &sampler));
  REFUSED(sgtula_sampler_run(sampler, reenter_and_stop_later, sampler), CALLBACK, "cancelled");
  CHECK(counter.calls > 1000);
  // A child inherits the directory's lock, and must not keep it from its parent.
  pid_t child = fork();
  if (child == 0) alarm(60), pause(), _exit(0);
  sgtula_sampler_free(sampler);

  REFUSED(sgtula_sampler_new(&potential, &config, "run", &other), FILE, "already holds a run");
  config.seed = 1;
  REFUSED(sgtula_sampler_resume(&potential, &config, "run", &other), SAVED_STATE, "another seed");
  CHECK(!other);
  config.seed = 0;
  OK(sgtula_sampler_resume(&potential, &config, "run", &sampler));
  CHECK(!kill(child, SIGKILL) && waitpid(child, NULL, 0) == child);
  // The run stays where it was opened.
  CHECK(!chdir("run"));
  finish_and_compare(sampler);
}

static void a_short_run_is_flagged_and_can_be_read(void) {
  sgtula_potential potential = potential_of(NULL);
  sgtula_sampler_config config = sgtula_sampler_default_config();
  config.draws = 50, config.keep = SGTULA_KEEP_SUMMARIES, config.thin = 7;
  sgtula_sampler *sampler;
  sgtula_summary summary;
  size_t draws;
  OK(sgtula_sampler_new(&potential, &config, NULL, &sampler));
  REFUSED(sgtula_sampler_run(sampler, NULL, NULL), NOT_CONVERGED, "Take more draws");
  OK(sgtula_sampler_summary(sampler, &summary));
  CHECK(summary.thin == 7);
  REFUSED(sgtula_sampler_draw_count(sampler, &draws), INVALID, "SGTULA_KEEP_DRAWS");
  sgtula_sampler_free(sampler);
}

static int write_nothing(void *userdata, const double *x, size_t d, double *value, double *h) {
  (void)userdata, (void)x, (void)d, (void)value, (void)h;
  return 0;
}

static void bad_potentials_and_settings_are_refused(void) {
  const sgtula_potential good = potential_of(NULL);
  const sgtula_sampler_config defaults = sgtula_sampler_default_config();
  const double outside[D] = {0, -1};
  sgtula_potential potential;
  sgtula_sampler_config config;
  sgtula_sampler *sampler = NULL;
#define NEW(edit, status, cause)              \
  (potential = good, config = defaults, edit, \
   FAILS(sgtula_sampler_new(&potential, &config, NULL, &sampler), SGTULA_ERROR_##status, cause))
  NEW(potential.evaluate = NULL, NULL, "evaluate");
  NEW(potential.evaluate = write_nothing, POTENTIAL, "not written");
  Counter failing = {0, 1};
  NEW(potential.userdata = &failing, CALLBACK, "returned 42");
  NEW(potential.dimension = 0, INVALID, "dimension");
  NEW(potential.dimension = SIZE_MAX, INVALID, "dimension");
  NEW(potential.upper = LOWER, INVALID, "support");
  NEW(potential.oracle = 3, INVALID, "oracle");
  NEW(potential.oracle = SGTULA_ORACLE_SUBGRADIENT, INVALID, "Metropolis needs");
  NEW(config.start = outside, INVALID, "coordinate 1 of the start");
  NEW(config.chains = 0, INVALID, "chains");
  NEW(config.draws = UINT64_MAX, INVALID, "draws");
  NEW(config.method = 0, INVALID, "method");
  NEW(config.step_size = 0, INVALID, "step_size");
  NEW(config.reserved[3] = 1, UNSUPPORTED, "config");
  REFUSED(sgtula_sampler_resume(&good, &defaults, NULL, &sampler), NULL, "directory");
  CHECK(!sampler);
}

static void minimising_finds_the_kink(void) {
  sgtula_potential potential = potential_of(NULL);
  sgtula_minimize_config config = sgtula_minimize_default_config();
  double position[D], value;
  OK(sgtula_minimize(&potential, &config, NULL, NULL, position, &value));
  CHECK(fabs(position[0] - 50) < 1e-6 && fabs(position[1] - 2) < 1e-3);
  CHECK(fabs(value - (2 - 2 * log(2))) < 1e-6);
  REFUSED(sgtula_minimize(&potential, &config, NULL, NULL, position, position), OVERLAP, "value");
}

int main(void) {
  main_thread = pthread_self();
  RUN(the_defaults_find_the_moments_on_the_calling_thread);
  RUN(threads_change_no_draw);
  RUN(a_stopped_run_resumes_from_its_directory);
  RUN(a_short_run_is_flagged_and_can_be_read);
  RUN(bad_potentials_and_settings_are_refused);
  RUN(minimising_finds_the_kink);
}
