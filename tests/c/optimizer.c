// The optimiser that owns its state. Its argument is tests/vectors/optimizer-1.safetensors.

#define _POSIX_C_SOURCE 200809L

#include <sys/stat.h>
#include <unistd.h>

#include "harness.h"

enum { N = 300 };

typedef struct {
  float matrix[N], table[N], master[N];
  uint16_t narrow[N], mastered[N];
} Weights;

typedef struct {
  unsigned char bytes[16384];
  size_t size;
} Saved;

static float gradients[N];

static int append(void *userdata, const void *bytes, size_t size) {
  Saved *saved = userdata;
  if (size > sizeof saved->bytes - saved->size) return 28;
  memcpy(saved->bytes + saved->size, bytes, size);
  saved->size += size;
  return 0;
}

static Saved save(const sgtula_optimizer *optimizer) {
  Saved saved = {{0}, 0};
  OK(sgtula_optimizer_save(optimizer, append, &saved));
  return saved;
}

static void initialise(Weights *weights) {
  fill(weights->matrix, N, 1), fill(weights->table, N, 2), fill(weights->master, N, 3);
  for (int i = 0; i < N; i++) {
    weights->narrow[i] = weights->mastered[i] = truncated_to_bf16(weights->master[i]);
  }
}

// Has every kind of state, and noise.
static sgtula_optimizer *mixed_optimizer(Weights *weights, size_t table_length) {
  sgtula_tensor matrices[4] = {f32_tensor(N, weights->matrix, gradients, NULL)};
  matrices[2] = matrices[3] = matrices[0];
  matrices[0].momentum.format = SGTULA_FORMAT_BLOCKWISE_8;
  matrices[2].weights = (sgtula_buffer){weights->narrow, SGTULA_FORMAT_BF16};
  matrices[2].momentum.format = SGTULA_FORMAT_BF16;
  matrices[3].weights = (sgtula_buffer){weights->mastered, SGTULA_FORMAT_BF16};
  matrices[3].master = (sgtula_buffer){weights->master, SGTULA_FORMAT_F32};
  sgtula_tensor table = f32_tensor(table_length, weights->table, gradients, NULL);
  sgtula_theopoula_config theopoula = sgtula_theopoula_default_config();
  sgtula_adamw_config adamw = sgtula_adamw_default_config();
  sgtula_optimizer *optimizer;
  OK(sgtula_optimizer_new(&optimizer));
  OK(sgtula_optimizer_add_theopoula(optimizer, &theopoula, matrices, 4));
  OK(sgtula_optimizer_add_adamw(optimizer, &adamw, &table, 1));
  return optimizer;
}

static void train(sgtula_optimizer *optimizer, int steps) {
  while (steps--) {
    uint64_t step;
    OK(sgtula_optimizer_steps(optimizer, &step));
    fill(gradients, N, (uint32_t)step + 10);
    OK(sgtula_optimizer_step(optimizer, NULL, NULL));
  }
}

// Changes settings on the way, so that they and the product of beta1 must be saved too.
static void train_six_steps(sgtula_optimizer *optimizer) {
  train(optimizer, 3);
  sgtula_theopoula_config theopoula;
  sgtula_adamw_config adamw;
  OK(sgtula_optimizer_get_theopoula(optimizer, 0, &theopoula));
  OK(sgtula_optimizer_get_adamw(optimizer, 1, &adamw));
  theopoula.beta1 = 0.9, theopoula.inverse_temperature = 1e4, theopoula.seed = 5;
  adamw.step_size = 0.02;
  OK(sgtula_optimizer_set_theopoula(optimizer, 0, &theopoula));
  OK(sgtula_optimizer_set_adamw(optimizer, 1, &adamw));
  train(optimizer, 3);
}

static void groups_step_as_one_vector_and_follow_beta1(void) {
  static float owned[3][N], plain[3][N], momentum[3][N], variance[N];
  sgtula_theopoula_config config = sgtula_theopoula_default_config();
  sgtula_adamw_config adamw = sgtula_adamw_default_config();
  config.inverse_temperature = 100;
  sgtula_optimizer *optimizer;
  OK(sgtula_optimizer_new(&optimizer));
  for (int group = 0; group < 3; group++) {
    sgtula_tensor tensor = f32_tensor(N, owned[group], gradients, NULL);
    OK(group < 2 ? sgtula_optimizer_add_theopoula(optimizer, &config, &tensor, 1)
                 : sgtula_optimizer_add_adamw(optimizer, &adamw, &tensor, 1));
  }
  double product = 1;
  for (unsigned step = 0; step < 6; step++) {
    config.beta1 = 0.5 + 0.05 * step;
    fill(gradients, N, step);
    gradients[3] = INFINITY;
    for (size_t group = 0; group < 2; group++) {
      OK(sgtula_optimizer_set_theopoula(optimizer, group, &config));
      sgtula_theopoula_config told = config;
      told.earlier_beta1_product = product;
      told.offset = group * N;
      OK(sgtula_theopoula_step_f32(&told, step, plain[group], gradients, momentum[group], N, NULL));
    }
    OK(sgtula_adamw_step_f32(&adamw, step, plain[2], gradients, momentum[2], variance, N, NULL));
    size_t skipped;
    OK(sgtula_optimizer_step(optimizer, NULL, &skipped));
    CHECK(skipped == 3);
    product *= config.beta1;
  }
  CHECK(SAME(owned, plain) && !SAME(owned[0], owned[1]));
  sgtula_optimizer_free(optimizer);
}

static void resuming_repeats_every_bit(void) {
  Weights straight, from_bytes, from_file;
  initialise(&straight);
  sgtula_optimizer *first = mixed_optimizer(&straight, N);
  train_six_steps(first);
  Saved saved = save(first);
  OK(sgtula_optimizer_save_file(first, "optimizer.safetensors"));
  from_bytes = straight;
  memset(from_bytes.master, 0, sizeof from_bytes.master);
  from_file = from_bytes;
  sgtula_optimizer *second = mixed_optimizer(&from_bytes, N),
                   *third = mixed_optimizer(&from_file, N);
  OK(sgtula_optimizer_restore(second, saved.bytes, saved.size));
  OK(sgtula_optimizer_restore_file(third, "optimizer.safetensors"));
  train(first, 4), train(second, 4), train(third, 4);
  CHECK(SAME(straight, from_bytes) && SAME(straight, from_file));
  sgtula_optimizer_free(first), sgtula_optimizer_free(second), sgtula_optimizer_free(third);
}

static const char *format_1;

// That file is from train_six_steps(). Instruction sets differ by rounding, hence the tolerance.
static void format_1_opens(void) {
  Weights fresh, restored;
  initialise(&fresh);
  sgtula_optimizer *first = mixed_optimizer(&fresh, N), *second = mixed_optimizer(&restored, N);
  train_six_steps(first);
  restored = fresh;
  memset(restored.master, 0, sizeof restored.master);
  OK(sgtula_optimizer_restore_file(second, format_1));
  train(first, 1), train(second, 1);
  for (int i = 0; i < N; i++) {
    CHECK(fabs(fresh.master[i] - restored.master[i]) < 1e-5);
    CHECK(fabs(fresh.table[i] - restored.table[i]) < 1e-5);
    CHECK(fabs(fresh.matrix[i] - restored.matrix[i]) < 1e-3);
  }
  sgtula_optimizer_free(first), sgtula_optimizer_free(second);
}

static void damaged_or_foreign_state_changes_nothing(void) {
  Weights source, target;
  initialise(&source), initialise(&target);
  sgtula_optimizer *trained = mixed_optimizer(&source, N), *fresh = mixed_optimizer(&target, N);
  train_six_steps(trained);
  Saved good = save(trained), untouched = save(fresh), bad = good;
  for (size_t place = 0; place < good.size; place += 13) {
    REFUSED(sgtula_optimizer_restore(fresh, good.bytes, place), SAVED_STATE, "cut short");
    bad.bytes[place] ^= 0x11;
    REFUSED(sgtula_optimizer_restore(fresh, bad.bytes, bad.size), SAVED_STATE, "cannot restore");
    bad.bytes[place] ^= 0x11;
  }
  strstr((char *)bad.bytes + 8, "\"sgtula_optimizer\":\"1\"")[20] = '9';
  REFUSED(sgtula_optimizer_restore(fresh, bad.bytes, bad.size), SAVED_STATE, "format \"9\"");
  REFUSED(sgtula_optimizer_restore(fresh, target.master, 100), OVERLAP, "bytes");
  REFUSED(sgtula_optimizer_restore_file(fresh, "absent"), FILE, "cannot read \"absent\"");
  REFUSED(sgtula_optimizer_restore_file(fresh, "/dev/zero"), SAVED_STATE, "larger");
  REFUSED(sgtula_optimizer_save_file(fresh, "absent/state"), FILE, "cannot write");
  Saved full = {{0}, sizeof full.bytes};
  REFUSED(sgtula_optimizer_save(fresh, append, &full), CALLBACK, "returned 28");
  Saved after = save(fresh);
  CHECK(SAME(after, untouched));

  sgtula_optimizer *shorter = mixed_optimizer(&target, N - 1), *empty;
  REFUSED(sgtula_optimizer_restore(shorter, good.bytes, good.size), SAVED_STATE,
          "1.0.momentum is F32[300], and the optimiser's is F32[299]");
  OK(sgtula_optimizer_new(&empty));
  REFUSED(sgtula_optimizer_restore(empty, good.bytes, good.size), SAVED_STATE, "more groups");
  Saved nothing = save(empty);
  REFUSED(sgtula_optimizer_restore(fresh, nothing.bytes, nothing.size), SAVED_STATE, "no 0.steps");
  sgtula_optimizer_free(trained), sgtula_optimizer_free(fresh);
  sgtula_optimizer_free(shorter), sgtula_optimizer_free(empty);
}

static void saving_replaces_only_a_writable_file_and_keeps_its_link_and_mode(void) {
  Weights weights;
  initialise(&weights);
  sgtula_optimizer *optimizer = mixed_optimizer(&weights, N);
  struct stat found;
  FILE *file = fopen("private", "w");
  CHECK(file && !fclose(file) && !chmod("private", 0600) && !symlink("private", "latest"));
  OK(sgtula_optimizer_save_file(optimizer, "latest"));
  CHECK(!lstat("latest", &found) && S_ISLNK(found.st_mode));
  CHECK(!stat("private", &found) && (found.st_mode & 0777) == 0600);
  CHECK(!chmod("private", 0400) && !mkfifo("pipe", 0600) && !symlink("nowhere", "dangling"));
  const char *paths[] = {"private", "pipe", "dangling", ".", "..", "new/", "new/.", "new/.."};
  for (size_t i = 0; i < sizeof paths / sizeof *paths; i++) {
    REFUSED(sgtula_optimizer_save_file(optimizer, paths[i]), FILE, "cannot write");
  }
  OK(sgtula_optimizer_restore_file(optimizer, "private"));
  sgtula_optimizer_free(optimizer);
}

static void bad_groups_are_refused(void) {
  static float other[N];
  Weights weights;
  initialise(&weights);
  sgtula_optimizer *optimizer = mixed_optimizer(&weights, N);
  Saved untouched = save(optimizer);
  sgtula_theopoula_config config = sgtula_theopoula_default_config();
  sgtula_adamw_config adamw = sgtula_adamw_default_config();
  sgtula_tensor tensor = f32_tensor(N, weights.table, gradients, NULL);
  REFUSED(sgtula_optimizer_add_theopoula(optimizer, &config, &tensor, 1), OVERLAP, "tensor 4");
  size_t *within = (size_t *)((uintptr_t)&weights.table[2] / sizeof(size_t) * sizeof(size_t));
  REFUSED(sgtula_optimizer_step(optimizer, NULL, within), OVERLAP, "skipped");
  tensor = f32_tensor((size_t)1 << 30, NULL, gradients, NULL);
  REFUSED(sgtula_optimizer_add_theopoula(optimizer, &config, &tensor, 1), NULL, "weights");
  tensor = f32_tensor(N, other, gradients, weights.master);
  REFUSED(sgtula_optimizer_add_theopoula(optimizer, &config, &tensor, 1), INVALID, "momentum");
  tensor.momentum = (sgtula_buffer){NULL, SGTULA_FORMAT_BLOCKWISE_8};
  REFUSED(sgtula_optimizer_add_adamw(optimizer, &adamw, &tensor, 1), INVALID, "momentum");
  REFUSED(sgtula_optimizer_set_adamw(optimizer, 0, &adamw), INVALID, "kind");
  REFUSED(sgtula_optimizer_get_theopoula(optimizer, 1, &config), INVALID, "kind");
  REFUSED(sgtula_optimizer_get_theopoula(optimizer, 2, &config), INVALID, "added");
  config.threshold = 0;
  REFUSED(sgtula_optimizer_set_theopoula(optimizer, 0, &config), INVALID, "threshold");
  REFUSED(sgtula_optimizer_add_theopoula(optimizer, &config, &tensor, 1), INVALID, "threshold");
  REFUSED(sgtula_optimizer_step(NULL, NULL, NULL), NULL, "optimizer");
  Saved after = save(optimizer);
  CHECK(SAME(after, untouched));
  sgtula_optimizer_free(optimizer);
}

int main(int count, char **arguments) {
  CHECK(count == 2);
  format_1 = arguments[1];
  RUN(groups_step_as_one_vector_and_follow_beta1);
  RUN(resuming_repeats_every_bit);
  RUN(format_1_opens);
  RUN(damaged_or_foreign_state_changes_nothing);
  RUN(saving_replaces_only_a_writable_file_and_keeps_its_link_and_mode);
  RUN(bad_groups_are_refused);
}
