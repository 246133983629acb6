// Threads, forks and exits.

#define _POSIX_C_SOURCE 200809L

#include <pthread.h>
#include <sys/wait.h>
#include <unistd.h>

#include "harness.h"

// Long enough to be shared between threads.
enum { N = 70001, STEPS = 40, CALLERS = 4 };

static sgtula_context *shared;
static float gradients[N], expected[N];

static void walk(const sgtula_context *context, float *position) {
  sgtula_langevin_config config = langevin_config(SGTULA_SCHEME_UNIFORM);
  sgtula_tensor tensor = f32_tensor(N, position, gradients, NULL);
  fill(position, N, 1);
  for (unsigned step = 0; step < STEPS; step++) {
    OK(sgtula_langevin_step(context, &config, step, &tensor, 1, NULL));
  }
}

static void *walk_and_compare(void *unused) {
  float *position = malloc(sizeof expected);
  CHECK(position);
  walk(shared, position);
  CHECK(memcmp(position, expected, sizeof expected) == 0);
  free(position);
  return unused;
}

static void callers_share_a_context(void) {
  pthread_t callers[CALLERS];
  for (int i = 0; i < CALLERS; i++)
    CHECK(!pthread_create(&callers[i], NULL, walk_and_compare, NULL));
  for (int i = 0; i < CALLERS; i++) CHECK(!pthread_join(callers[i], NULL));
}

static void *fail_otherwise(void *unused) {
  CHECK(*sgtula_last_error() == '\0');
  REFUSED(sgtula_context_new(1, NULL), NULL, "context");
  return unused;
}

static void each_thread_has_its_own_error(void) {
  REFUSED(sgtula_optimizer_new(NULL), NULL, "optimizer");
  pthread_t other;
  CHECK(!pthread_create(&other, NULL, fail_otherwise, NULL) && !pthread_join(other, NULL));
  CHECK(strcmp(sgtula_last_error(), "optimizer is null") == 0);
}

static pthread_mutex_t forking = PTHREAD_MUTEX_INITIALIZER;
static pthread_barrier_t started;

static void *keep_the_context_busy(void *position) {
  pthread_barrier_wait(&started);
  do walk(shared, position);
  while (pthread_mutex_trylock(&forking));
  pthread_mutex_unlock(&forking);
  return NULL;
}

static void a_child_forked_during_a_step_can_step(void) {
  static float busy_position[N];
  pthread_t busy;
  pthread_mutex_lock(&forking);
  CHECK(!pthread_barrier_init(&started, NULL, 2));
  CHECK(!pthread_create(&busy, NULL, keep_the_context_busy, busy_position));
  pthread_barrier_wait(&started);
  for (int i = 0; i < 5; i++) {
    pid_t child = fork();
    if (child == 0) {
      alarm(60);
      walk_and_compare(NULL);
      sgtula_context_free(shared);
      OK(sgtula_context_new(2, &shared));
      walk_and_compare(NULL);
      _exit(0);
    }
    int status;
    CHECK(waitpid(child, &status, 0) == child && WIFEXITED(status) && WEXITSTATUS(status) == 0);
  }
  pthread_mutex_unlock(&forking);
  CHECK(!pthread_join(busy, NULL));
}

// By now the thread's destructors have run.
static void calls_work_in_an_exit_handler(void) {
  sgtula_context_free(shared);
  if (sgtula_optimizer_new(NULL) != SGTULA_ERROR_NULL || !strstr(sgtula_last_error(), "optimizer"))
    _exit(1);
}

int main(void) {
  fill(gradients, N, 2);
  walk(NULL, expected);
  OK(sgtula_context_new(3, &shared));
  RUN(callers_share_a_context);
  RUN(each_thread_has_its_own_error);
  RUN(a_child_forked_during_a_step_can_step);
  CHECK(!atexit(calls_work_in_an_exit_handler));
}
