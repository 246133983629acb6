// Bad pointers and settings are refused by name, and nothing changes.

#include "harness.h"

enum { N = 40 };

static struct {
  float w[N], g[N], m[N], v[N], w2[N], m2[N];
  size_t skipped;
  double doubles[N];
} now, before;

#define UNCHANGED(call, status, cause) \
  (FAILS(call, SGTULA_ERROR_##status, cause), CHECK(SAME(now, before)))

static void *misaligned(void *pointer) { return (char *)pointer + 1; }

static void reset(void) {
  fill(now.w, N, 1), fill(now.g, N, 2), fill(now.w2, N, 3);
  memset(now.m, 0, sizeof now.m);
  now.skipped = 77;
  before = now;
}

static void arrays(void) {
  reset();
  sgtula_theopoula_config good = sgtula_theopoula_default_config(), config = good;
  float *w = now.w, *g = now.g, *m = now.m;
  size_t *skipped = &now.skipped;
#define STEP(config, w, g, m, n, skipped) sgtula_theopoula_step_f32(config, 0, w, g, m, n, skipped)
  UNCHANGED(STEP(NULL, w, g, m, N, skipped), NULL, "config is null");
  UNCHANGED(STEP(&good, NULL, g, m, N, skipped), NULL, "weights is null");
  UNCHANGED(STEP(&good, w, NULL, m, N, skipped), NULL, "gradients is null");
  UNCHANGED(STEP(&good, w, g, NULL, N, skipped), NULL, "momentum is null");
  UNCHANGED(STEP(misaligned(&good), w, g, m, N, skipped), MISALIGNED, "config");
  UNCHANGED(STEP(&good, misaligned(w), g, m, N - 1, skipped), MISALIGNED, "weights");
  UNCHANGED(STEP(&good, w, misaligned(g), m, N - 1, skipped), MISALIGNED, "gradients");
  UNCHANGED(STEP(&good, w, g, m, N, misaligned(skipped)), MISALIGNED, "skipped");
  UNCHANGED(STEP(&good, w, w, m, N, skipped), OVERLAP, "weights overlaps gradients");
  UNCHANGED(STEP(&good, w, g, g + N - 1, N, skipped), OVERLAP, "gradients overlaps momentum");
  UNCHANGED(STEP(&good, w, g, m, N, (size_t *)(void *)m), OVERLAP, "momentum overlaps skipped");
  UNCHANGED(STEP(&good, w, g, m, SIZE_MAX, skipped), INVALID, "fit in memory");
  UNCHANGED(STEP(&good, w, g, m, SIZE_MAX / 4 + 2, skipped), INVALID, "fit in memory");
  config.beta1 = 1;
  UNCHANGED(STEP(&config, w, g, m, N, skipped), INVALID, "beta1 must be at least 0 and below 1");
  UNCHANGED(STEP(&config, NULL, NULL, NULL, 0, skipped), INVALID, "beta1");
  config = good, config.step_size = NAN;
  UNCHANGED(STEP(&config, w, g, m, N, skipped), INVALID, "step_size");
  config = good, config.earlier_beta1_product = -0.5;
  UNCHANGED(STEP(&config, w, g, m, N, skipped), INVALID, "earlier_beta1_product");
  config = good, config.reserved[14] = 1;
  UNCHANGED(STEP(&config, w, g, m, N, skipped), UNSUPPORTED, "later version");
  memset(&config, 0, sizeof config);
  UNCHANGED(STEP(&config, w, g, m, N, skipped), INVALID, "must be");
  config = good, config.fold = 9;
  UNCHANGED(sgtula_theopoula_folded_step_f32(&config, 0, w, m, N, skipped), INVALID, "fold");

  sgtula_adamw_config adamw = sgtula_adamw_default_config();
  UNCHANGED(sgtula_adamw_step_f32(&adamw, 0, w, g, m, m, N, skipped), OVERLAP, "variance");
  UNCHANGED(sgtula_adamw_step_f32(&adamw, 0, w, g, m, now.v, N, (size_t *)(void *)now.v), OVERLAP,
            "variance overlaps skipped");
  sgtula_langevin_config langevin = sgtula_langevin_default_config();
  UNCHANGED(sgtula_langevin_step_f32(&langevin, 0, w, g, N, skipped), INVALID, "step_size");
  langevin = langevin_config(0);
  UNCHANGED(sgtula_langevin_step_f32(&langevin, 0, w, g, N, skipped), INVALID, "scheme");

  // Buffers that only touch are apart, and an empty vector's pointers may be null.
  OK(STEP(&good, w, w + N / 2, m, N / 2, NULL));
  OK(STEP(&good, NULL, NULL, NULL, 0, skipped));
  CHECK(now.skipped == 0);
}

// The fault is in the last tensor, so that a step which had begun would show in the first.
static void lists(void) {
  reset();
  sgtula_theopoula_config config = sgtula_theopoula_default_config();
  const sgtula_tensor good = f32_tensor(N, now.w2, now.g, now.m2);
  sgtula_tensor list[] = {f32_tensor(N, now.w, now.g, now.m), {0}, good}, *last = &list[2];
#define LIST(edit, status, cause)                                                               \
  (*last = good, edit,                                                                          \
   FAILS(sgtula_theopoula_step(NULL, &config, 0, list, 3, &now.skipped), SGTULA_ERROR_##status, \
         cause),                                                                                \
   CHECK(SAME(now, before)))
  LIST(last->momentum.data = NULL, NULL, "tensor 2: momentum is null");
  LIST(last->weights.data = misaligned(now.w2), MISALIGNED, "tensor 2: weights");
  LIST(last->weights.format = 0, INVALID, "weights must be of format F32, F64, BF16 or F16");
  LIST(last->gradients.format = 33, INVALID, "gradients must be of format");
  LIST(last->gradients.format = SGTULA_FORMAT_BLOCKWISE_8, INVALID, "gradients must be");
  LIST(last->momentum.format = SGTULA_FORMAT_F16, INVALID, "momentum must be");
  LIST(last->momentum.format = SGTULA_FORMAT_BLOCKWISE_8, NULL, "scales is null");
  LIST(last->scales = now.v, INVALID, "scales must be null");
  LIST(last->variance.data = now.v, INVALID, "variance must be null");
  LIST(last->master.data = now.v, INVALID, "BF16 or F16 beside a master");
  LIST((last->weights = (sgtula_buffer){now.doubles, SGTULA_FORMAT_F64}), INVALID, "not both");
  LIST(last->length = SIZE_MAX / 2, INVALID, "fit in memory");
  LIST(last->reserved[0] = 1, UNSUPPORTED, "tensor 2");
  LIST(last->weights.data = now.w, OVERLAP, "the weights of tensor 2");
  LIST(last->gradients.data = now.m, OVERLAP, "the momentum of tensor 0");
  LIST((last->length = 1, last->momentum.data = now.g + N - 1), OVERLAP,
       "the gradients of tensor 0");
  LIST((last->length = 1, last->weights.data = &now.skipped), OVERLAP, "another argument");
  LIST((last->length = 1, last->weights.data = list), OVERLAP, "another argument");

  // One tensor alone takes a quicker way through the checks.
#define ALONE(edit, status, cause)                                                              \
  (*last = good, edit,                                                                          \
   FAILS(sgtula_theopoula_step(NULL, &config, 0, last, 1, &now.skipped), SGTULA_ERROR_##status, \
         cause),                                                                                \
   CHECK(SAME(now, before)))
  ALONE(last->momentum.data = NULL, NULL, "tensor 0: momentum is null");
  ALONE(last->momentum.data = now.w2 + N - 1, OVERLAP, "the weights of tensor 0");
  ALONE(last->gradients.data = now.m2, OVERLAP, "the gradients of tensor 0");
  ALONE((last->length = 1, last->momentum.data = &now.skipped), OVERLAP, "another argument");
  ALONE((last->momentum = (sgtula_buffer){now.doubles, SGTULA_FORMAT_F64}), INVALID, "not both");

  *last = good;
  UNCHANGED(sgtula_theopoula_step(NULL, &config, 0, NULL, 1, NULL), NULL, "tensors");
  UNCHANGED(sgtula_theopoula_step(NULL, &config, 0, list, SIZE_MAX, NULL), INVALID, "count");
  UNCHANGED(sgtula_theopoula_folded_step(NULL, &config, 0, list, 3, NULL), INVALID, "gradients");
  sgtula_adamw_config adamw = sgtula_adamw_default_config();
  UNCHANGED(sgtula_adamw_step(NULL, &adamw, 0, list, 3, NULL), NULL, "tensor 0: variance");

  sgtula_tensor position = f32_tensor(N, now.w, now.g, NULL);
  sgtula_langevin_config langevin = langevin_config(SGTULA_SCHEME_COORDINATEWISE);
  UNCHANGED(sgtula_langevin_norm(NULL, &langevin, &position, 1, now.doubles), INVALID, "UNIFORM");
  langevin.scheme = SGTULA_SCHEME_UNIFORM;
  const double negative[3] = {-1, 0, 0};
  UNCHANGED(sgtula_langevin_apply(NULL, &langevin, 0, negative, &position, 1, NULL), INVALID,
            "norm");

  // Gradients may be shared, and a list or a tensor empty.
  OK(sgtula_theopoula_step(NULL, &config, 0, NULL, 0, NULL));
  OK(sgtula_theopoula_step(NULL, &config, 0, list, 3, NULL));
  CHECK(now.m[0] != 0 && SAME(now.m, now.m2));
}

static void schedules_and_contexts(void) {
  sgtula_theopoula_config base = sgtula_theopoula_default_config(), out = base;
  sgtula_schedule schedule = sgtula_default_schedule(11, 10);
  REFUSED(sgtula_schedule_theopoula(&schedule, &base, 0, &out), INVALID, "warmup_steps");
  schedule = sgtula_default_schedule(5, 10);
  REFUSED(sgtula_schedule_theopoula(&schedule, &out, 0, &out), OVERLAP, "base");
  REFUSED(sgtula_schedule_factor(&schedule, 0, NULL), NULL, "factor");
  schedule.first_threshold = 0;
  REFUSED(sgtula_schedule_theopoula(&schedule, &base, 0, &out), INVALID, "first_threshold");
  CHECK(SAME(base, out));

  sgtula_context *context = NULL;
  REFUSED(sgtula_context_new(1025, &context), INVALID, "threads");
  REFUSED(sgtula_context_new(1, NULL), NULL, "context");
  CHECK(!context);
  sgtula_context_free(NULL);
}

// This needs the default build, which has neither.
static void absent_backends(void) {
  sgtula_cuda *cuda = NULL;
  sgtula_wgpu *gpu = NULL;
  REFUSED(sgtula_cuda_new(0, &cuda), UNSUPPORTED, "SGTULA_CUDA=ON");
  REFUSED(sgtula_wgpu_new(0, &gpu), UNSUPPORTED, "SGTULA_WGPU=ON");
  CHECK(!cuda && !gpu);
}

int main(void) {
  CHECK(*sgtula_last_error() == '\0');
  RUN(arrays);
  RUN(lists);
  RUN(schedules_and_contexts);
  RUN(absent_backends);
}
