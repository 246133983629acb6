// What a call from C adds to the same call in Rust. benches/c/run builds and runs it.

#define _POSIX_C_SOURCE 199309L

#include <sgtula.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum { ROUNDS = 201, MOST_TENSORS = 500 };
static const double TARGET_NS = 50;

void native_theopoula(uint64_t calls, float *(*buffers)[3], size_t count, size_t length);
void native_langevin(uint64_t calls, float *position, const float *subgradient, size_t length);

typedef enum { ARRAYS, LANGEVIN, LIST, OPTIMIZER } Call;

static float *buffers[MOST_TENSORS][3];
static sgtula_tensor tensors[MOST_TENSORS];
static sgtula_optimizer *optimizer;

static void check(sgtula_status status) {
  if (status == SGTULA_OK) return;
  fprintf(stderr, "%s\n", sgtula_last_error());
  exit(2);
}

static double now_ns(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return 1e9 * (double)time.tv_sec + (double)time.tv_nsec;
}

// Buffers get their roles in a shuffled order, which is the worst case for the overlap check.
static float *prepare(size_t count, size_t length) {
  size_t stride = (length + 15) / 16 * 16;
  float *memory = malloc((3 * count * stride + 16) * sizeof *memory);
  if (!memory) exit(2);
  float *aligned = memory + (16 - (uintptr_t)memory / sizeof *memory % 16);
  sgtula_tensor stateless[MOST_TENSORS] = {{0}};
  for (size_t index = 0; index < count; index++) {
    for (size_t role = 0; role < 3; role++) {
      float *buffer = aligned + (3 * index + role) * 7919 % (3 * count) * stride;
      for (size_t i = 0; i < length; i++) buffer[i] = (float)rand() / (float)RAND_MAX - 0.5f;
      buffers[index][role] = buffer;
    }
    stateless[index].length = length;
    stateless[index].weights = (sgtula_buffer){buffers[index][0], SGTULA_FORMAT_F32};
    stateless[index].gradients = (sgtula_const_buffer){buffers[index][1], SGTULA_FORMAT_F32};
    tensors[index] = stateless[index];
    tensors[index].momentum = (sgtula_buffer){buffers[index][2], SGTULA_FORMAT_F32};
  }
  sgtula_theopoula_config config = sgtula_theopoula_default_config();
  check(sgtula_optimizer_new(&optimizer));
  check(sgtula_optimizer_add_theopoula(optimizer, &config, stateless, count));
  return memory;
}

static void from_c(Call call, uint64_t calls, size_t count, size_t length) {
  sgtula_theopoula_config config = sgtula_theopoula_default_config();
  sgtula_langevin_config langevin = sgtula_langevin_default_config();
  langevin.step_size = 0.01;
  langevin.mu = 1;
  float **only = buffers[0];
  size_t skipped;
  for (uint64_t step = 0; step < calls; step++) {
    if (call == ARRAYS) {
      check(sgtula_theopoula_step_f32(&config, step, only[0], only[1], only[2], length, &skipped));
    } else if (call == LANGEVIN) {
      check(sgtula_langevin_step_f32(&langevin, step, only[0], only[1], length, &skipped));
    } else if (call == LIST) {
      check(sgtula_theopoula_step(NULL, &config, step, tensors, count, &skipped));
    } else {
      check(sgtula_optimizer_step(optimizer, NULL, &skipped));
    }
  }
}

static int ascending(const void *a, const void *b) {
  return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static double median(double *values) {
  qsort(values, ROUNDS, sizeof *values, ascending);
  return values[ROUNDS / 2];
}

// Returns the median, over alternating rounds, of the nanoseconds that C adds for each tensor.
static double compare(const char *name, Call call, size_t count, size_t length) {
  float *memory = prepare(count, length);
  uint64_t calls = 1 + 2000000 / (count * (length + 200));
  double rust[ROUNDS], added[ROUNDS];
  for (int round = 0; round < ROUNDS; round++) {
    double start = now_ns();
    if (call == LANGEVIN) {
      native_langevin(calls, buffers[0][0], buffers[0][1], length);
    } else {
      native_theopoula(calls, buffers, count, length);
    }
    double middle = now_ns();
    from_c(call, calls, count, length);
    rust[round] = (middle - start) / (double)calls;
    added[round] = (now_ns() - middle) / (double)calls - rust[round];
  }
  printf("| `%s` | %zu x %zu | %.0f | %+.0f |\n", name, count, length, median(rust), median(added));
  sgtula_optimizer_free(optimizer);
  free(memory);
  return median(added) / (double)count;
}

int main(void) {
  static const char *const NAMES[] = {"sgtula_theopoula_step_f32", "sgtula_langevin_step_f32",
                                      "sgtula_theopoula_step", "sgtula_optimizer_step"};
  int missed = 0;
  printf("| Call | Tensors x length | Rust, ns | C adds, ns |\n|---|---|---|---|\n");
  for (Call call = ARRAYS; call <= OPTIMIZER; call++) {
    missed |= compare(NAMES[call], call, 1, 13) >= TARGET_NS;
    missed |= compare(NAMES[call], call, 1, 1000) >= TARGET_NS;
    if (call >= LIST) compare(NAMES[call], call, MOST_TENSORS, 768);
  }
  printf("\nA call on one tensor adds under %.0f ns: %s\n", TARGET_NS, missed ? "MISSED" : "met");
  return missed;
}
