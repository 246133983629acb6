// The WGPU calls against the CPU's, on adapter 0, which may be software.

#include <dlfcn.h>

#include "harness.h"

enum { N = 1001 };

typedef struct {
  float weights[2][N], gradients[N], momentum[N], variance[2][N], wide_momentum[N];
  uint16_t narrow_momentum[N + 1];
} Memory;

static Memory mirrored, plain;
static sgtula_wgpu *gpu;

static sgtula_tensor *describe(Memory *memory, sgtula_rule rule) {
  static sgtula_tensor list[3];
  list[0] = f32_tensor(N, memory->weights[0], memory->gradients, memory->momentum);
  list[2] = f32_tensor(N, memory->weights[1], memory->gradients, memory->wide_momentum);
  if (rule == SGTULA_RULE_THEOPOULA)
    list[2].momentum = (sgtula_buffer){memory->narrow_momentum, SGTULA_FORMAT_BF16};
  for (int i = 0; i < 2; i++) {
    sgtula_tensor *tensor = &list[2 * i];
    if (rule == SGTULA_RULE_LANGEVIN) tensor->momentum.data = NULL;
    if (rule == SGTULA_RULE_THEOPOULA_FOLDED) tensor->gradients.data = NULL;
    if (rule == SGTULA_RULE_ADAMW)
      tensor->variance = (sgtula_buffer){memory->variance[i], SGTULA_FORMAT_F32};
  }
  return list;
}

static size_t step_both(sgtula_wgpu_list *list, sgtula_rule rule, unsigned step) {
  sgtula_theopoula_config theopoula = sgtula_theopoula_default_config();
  sgtula_adamw_config adamw = sgtula_adamw_default_config();
  sgtula_langevin_config langevin = langevin_config(SGTULA_SCHEME_UNIFORM);
  theopoula.inverse_temperature = 100, theopoula.seed = 1, langevin.stream = 2;
  sgtula_tensor *tensors = describe(&plain, rule);
  size_t skipped;
  if (rule == SGTULA_RULE_THEOPOULA) {
    OK(sgtula_wgpu_theopoula_step(list, &theopoula, step));
    OK(sgtula_theopoula_step(NULL, &theopoula, step, tensors, 3, &skipped));
  } else if (rule == SGTULA_RULE_THEOPOULA_FOLDED) {
    OK(sgtula_wgpu_theopoula_folded_step(list, &theopoula, step));
    OK(sgtula_theopoula_folded_step(NULL, &theopoula, step, tensors, 3, &skipped));
  } else if (rule == SGTULA_RULE_ADAMW) {
    OK(sgtula_wgpu_adamw_step(list, &adamw, step));
    OK(sgtula_adamw_step(NULL, &adamw, step, tensors, 3, &skipped));
  } else {
    OK(sgtula_wgpu_langevin_step(list, &langevin, step));
    OK(sgtula_langevin_step(NULL, &langevin, step, tensors, 3, &skipped));
  }
  return skipped;
}

static void every_step_follows_the_cpu(void) {
  for (sgtula_rule rule = 1; rule <= SGTULA_RULE_LANGEVIN; rule++) {
    memset(&plain, 0, sizeof plain);
    fill(plain.weights[0], N, 1), fill(plain.weights[1], N, 2), fill(plain.gradients, N, 3);
    fill(plain.momentum, N, 4);
    for (int i = 0; i < N; i++) plain.variance[0][i] = 1;
    plain.gradients[9] = plain.wide_momentum[9] = NAN;
    mirrored = plain;
    sgtula_wgpu_list *list;
    OK(sgtula_wgpu_list_new(gpu, rule, describe(&mirrored, rule), 3, &list));
    size_t expected = step_both(list, rule, 0);
    fill(plain.gradients, N, 5), fill(mirrored.gradients, N, 5);
    plain.gradients[9] = mirrored.gradients[9] = NAN;
    OK(sgtula_wgpu_list_upload(list, SGTULA_PARTS_GRADIENTS));
    expected += step_both(list, rule, 1);

    uint64_t skipped;
    OK(sgtula_wgpu_list_take_skipped(list, &skipped));
    CHECK(skipped == expected && skipped > 0);
    Memory before = mirrored;
    OK(sgtula_wgpu_list_download(list, SGTULA_PARTS_WEIGHTS));
    CHECK(SAME(before.momentum, mirrored.momentum) && !SAME(before.weights, mirrored.weights));
    OK(sgtula_wgpu_list_download(list, SGTULA_PARTS_STATE));
    for (int i = 0; i < N; i++) {
      CHECK(fabs(mirrored.weights[0][i] - plain.weights[0][i]) < 1e-5);
      // A bf16 momentum may have been rounded the other way.
      CHECK(fabs(mirrored.weights[1][i] - plain.weights[1][i]) < 1e-4);
      CHECK(fabs(mirrored.momentum[i] - plain.momentum[i]) < 1e-6);
      CHECK(fabs(mirrored.variance[1][i] - plain.variance[1][i]) < 1e-6);
      CHECK(abs(mirrored.narrow_momentum[i] - plain.narrow_momentum[i]) <= 2);
    }
    sgtula_wgpu_list_free(list);
  }
}

static void what_it_cannot_do_is_refused(void) {
  const sgtula_rule rule = SGTULA_RULE_THEOPOULA;
  sgtula_wgpu *other = NULL;
  sgtula_wgpu_list *list = NULL;
  const char *description;
  REFUSED(sgtula_wgpu_new(999, &other), DEVICE, "no adapter 999");
  OK(sgtula_wgpu_describe(gpu, &description));
  printf("on %s\n", description);
  if (strstr(description, "software-rendered")) {
    REFUSED(sgtula_wgpu_new(SGTULA_WGPU_BEST, &other), DEVICE, "no GPU was found");
  }
  sgtula_tensor *tensors = describe(&mirrored, rule);
  REFUSED(sgtula_wgpu_list_new(gpu, 0, tensors, 3, &list), INVALID, "rule");
  tensors[2].weights.format = SGTULA_FORMAT_F16;
  REFUSED(sgtula_wgpu_list_new(gpu, rule, tensors, 3, &list), INVALID, "tensor 2: weights");
  tensors[2].weights.format = SGTULA_FORMAT_BF16;
  tensors[2].master = (sgtula_buffer){mirrored.variance, SGTULA_FORMAT_F32};
  REFUSED(sgtula_wgpu_list_new(gpu, rule, tensors, 3, &list), INVALID, "tensor 2: master");
  CHECK(!other && !list);

  OK(sgtula_wgpu_list_new(gpu, rule, tensors, 2, &list));
  sgtula_adamw_config adamw = sgtula_adamw_default_config();
  REFUSED(sgtula_wgpu_adamw_step(list, &adamw, 0), INVALID, "SGTULA_RULE");
  REFUSED(sgtula_wgpu_list_download(list, SGTULA_PARTS_GRADIENTS), INVALID, "parts");
  REFUSED(sgtula_wgpu_list_upload(list, 8), INVALID, "parts");
  sgtula_wgpu_list_free(list);
}

static int stop(void *userdata, double done) { return ++*(int *)userdata > 2 && done >= 0; }

static void chains_sample_a_shader(void) {
  enum { CHAINS = 32 };
  const float centre = 40;
  sgtula_wgpu_target target = {.dimension = 2, .data = &centre, .data_length = 1};
  target.source =
      "fn subgradient(x: Vector) -> Vector {\n return Vector(x[0] - data[0], 4 * x[1]);\n}";
  sgtula_sampler_config config = sgtula_wgpu_sampler_default_config();
  config.chains = CHAINS;
  sgtula_statistics statistics[2];
  sgtula_summary summary;
  float positions[CHAINS][2];
  OK(sgtula_wgpu_sample(gpu, &target, &config, NULL, NULL, statistics, positions[0], &summary));
  CHECK(fabs(statistics[0].mean - 40) < 0.05 && fabs(statistics[1].sd - 0.5) < 0.025);
  CHECK(summary.bias < 0.05 && fabs(positions[CHAINS - 1][0] - 40) < 5);

  int calls = 0;
#define SAMPLE(progress) \
  sgtula_wgpu_sample(gpu, &target, &config, progress, &calls, statistics, NULL, NULL)
  REFUSED(SAMPLE(stop), CALLBACK, "cancelled");
  config.step_size = 0.24;
  REFUSED(SAMPLE(NULL), NOT_CONVERGED, "biased");
  target.source = "\nfn subgradient(x: Vector) -> Vector {\n return y;\n}";
  REFUSED(SAMPLE(NULL), INVALID, "line 3");
  config.method = SGTULA_METHOD_METROPOLIS;
  REFUSED(SAMPLE(NULL), INVALID, "method");
}

int main(void) {
  // Mesa's software driver holds memory in a global, which would count as a leak once it is
  // unloaded.
  dlopen("libvulkan_lvp.so", RTLD_LAZY);
  OK(sgtula_wgpu_new(0, &gpu));
  RUN(every_step_follows_the_cpu);
  RUN(what_it_cannot_do_is_refused);
  RUN(chains_sample_a_shader);
  sgtula_wgpu_free(gpu);
}
