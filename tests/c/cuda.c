// The CUDA calls against the CPU's, on whatever libcuda.so.1 the loader finds.

#include "harness.h"

// The few driver calls that this needs, so that it builds without NVIDIA's headers.
int cuDevicePrimaryCtxRetain(void **context, int device);
int cuDevicePrimaryCtxRelease_v2(int device);
int cuCtxPushCurrent_v2(void *context);
int cuCtxPopCurrent_v2(void **context);
int cuStreamCreate(void **stream, unsigned flags);
int cuStreamDestroy_v2(void *stream);
int cuStreamSynchronize(void *stream);
int cuMemAlloc_v2(uint64_t *address, size_t size);
int cuMemFree_v2(uint64_t address);
int cuMemcpyHtoDAsync_v2(uint64_t to, const void *from, size_t size, void *stream);
int cuMemcpyDtoHAsync_v2(void *to, uint64_t from, size_t size, void *stream);

enum { N = 1000 };

// The same layout is on the host and the device.
typedef struct {
  float weights[N], gradients[N], momentum[2][N], variance[2][N], master[N], scales[4], other[N];
  uint16_t narrow[N];
  uint8_t codes[N];
  double norm[3], step_size;
  uint64_t step;
  float skip, padding;
} Memory;

static Memory host, *device;
static sgtula_cuda *cuda;
static void *stream;

static void upload(void) {
  CHECK(!cuMemcpyHtoDAsync_v2((uintptr_t)device, &host, sizeof host, stream));
  CHECK(!cuStreamSynchronize(stream));
}

static Memory *download(void) {
  static Memory copy;
  CHECK(!cuMemcpyDtoHAsync_v2(&copy, (uintptr_t)device, sizeof copy, stream));
  CHECK(!cuStreamSynchronize(stream));
  return &copy;
}

// A CPU without fused multiply-add differs by rounding, as does the order of SG-TULAu's sum.
static void compare(void) {
  Memory *found = download();
  for (int i = 0; i < N; i++) {
    CHECK(fabs(found->weights[i] - host.weights[i]) < 1e-5);
    CHECK(fabs(found->master[i] - host.master[i]) < 1e-5);
    CHECK(abs(found->narrow[i] - host.narrow[i]) <= 1 && abs(found->codes[i] - host.codes[i]) <= 1);
  }
  upload();
}

static sgtula_tensor *describe(Memory *memory, sgtula_rule rule) {
  static sgtula_tensor list[3];
  for (int i = 0; i < 2; i++) {
    sgtula_tensor *tensor = &list[2 * i];
    *tensor = f32_tensor(N, memory->weights, memory->gradients, memory->momentum[i]);
    if (rule == SGTULA_RULE_LANGEVIN) tensor->momentum.data = NULL;
    if (rule == SGTULA_RULE_THEOPOULA_FOLDED) tensor->gradients.data = NULL;
    if (rule == SGTULA_RULE_ADAMW)
      tensor->variance = (sgtula_buffer){memory->variance[i], SGTULA_FORMAT_F32};
  }
  list[2].weights = (sgtula_buffer){memory->narrow, SGTULA_FORMAT_BF16};
  list[2].master = (sgtula_buffer){memory->master, SGTULA_FORMAT_F32};
  if (rule == SGTULA_RULE_THEOPOULA) {
    list[2].momentum = (sgtula_buffer){memory->codes, SGTULA_FORMAT_BLOCKWISE_8};
    list[2].scales = memory->scales;
  }
  return list;
}

static sgtula_cuda_list *list_for(sgtula_rule rule) {
  sgtula_cuda_list *list;
  OK(sgtula_cuda_list_new(cuda, rule, describe(device, rule), 3, stream, &list));
  return list;
}

static void every_step_follows_the_cpu(void) {
  sgtula_theopoula_config theopoula = sgtula_theopoula_default_config();
  sgtula_adamw_config adamw = sgtula_adamw_default_config();
  sgtula_langevin_config langevin = langevin_config(SGTULA_SCHEME_UNIFORM);
  theopoula.inverse_temperature = 100, theopoula.seed = 1, langevin.stream = 2;
  for (sgtula_rule rule = 1; rule <= SGTULA_RULE_LANGEVIN; rule++) {
    sgtula_cuda_list *list = list_for(rule);
    sgtula_tensor *tensors = describe(&host, rule);
    size_t skipped;
    if (rule == SGTULA_RULE_THEOPOULA) {
      OK(sgtula_cuda_theopoula_step(list, &theopoula, 3, stream));
      OK(sgtula_theopoula_step(NULL, &theopoula, 3, tensors, 3, &skipped));
    } else if (rule == SGTULA_RULE_THEOPOULA_FOLDED) {
      OK(sgtula_cuda_theopoula_folded_step(list, &theopoula, 3, stream));
      OK(sgtula_theopoula_folded_step(NULL, &theopoula, 3, tensors, 3, &skipped));
    } else if (rule == SGTULA_RULE_ADAMW) {
      OK(sgtula_cuda_adamw_step(list, &adamw, 3, stream));
      OK(sgtula_adamw_step(NULL, &adamw, 3, tensors, 3, &skipped));
    } else {
      OK(sgtula_cuda_langevin_step(list, &langevin, 3, stream));
      OK(sgtula_cuda_langevin_norm(list, &langevin, stream, device->norm));
      OK(sgtula_cuda_langevin_apply(list, &langevin, 4, device->norm, stream));
      OK(sgtula_langevin_step(NULL, &langevin, 3, tensors, 3, NULL));
      OK(sgtula_langevin_step(NULL, &langevin, 4, tensors, 3, &skipped));
      skipped *= 2;
    }
    uint64_t coordinates, steps;
    OK(sgtula_cuda_list_take_counts(list, stream, &coordinates, &steps));
    CHECK(coordinates == skipped && steps == 0);
    CHECK(skipped > 0 || rule == SGTULA_RULE_THEOPOULA_FOLDED);
    compare();
    sgtula_cuda_list_free(list);
  }
}

static void controls_and_rebinding_reach_the_step(void) {
  sgtula_cuda_list *list = list_for(SGTULA_RULE_THEOPOULA);
  sgtula_cuda_controls controls = {.step = &device->step,
                                   .step_size = {&device->step_size, SGTULA_FORMAT_F64},
                                   .skip = &device->skip};
  OK(sgtula_cuda_list_set_controls(list, &controls));
  sgtula_tensor *tensors = describe(device, SGTULA_RULE_THEOPOULA);
  tensors[0].gradients.data = device->other;
  OK(sgtula_cuda_list_rebind(list, tensors, 3, stream));
  REFUSED(sgtula_cuda_list_rebind(list, tensors, 1, stream), INVALID, "lengths and formats");

  host.step = 5, host.step_size = 0.03;
  upload();
  sgtula_theopoula_config config = sgtula_theopoula_default_config(), told = config;
  OK(sgtula_cuda_theopoula_step(list, &config, 0, stream));
  tensors = describe(&host, SGTULA_RULE_THEOPOULA);
  tensors[0].gradients.data = host.other;
  told.step_size = 0.03;
  OK(sgtula_theopoula_step(NULL, &told, 5, tensors, 3, NULL));
  CHECK(download()->step == 6);
  host.skip = 1;
  compare();

  uint64_t steps;
  OK(sgtula_cuda_theopoula_step(list, &config, 0, stream));
  OK(sgtula_cuda_list_take_counts(list, stream, NULL, &steps));
  CHECK(steps == 1);
  host.skip = 0, host.step_size = -1;
  compare();
  OK(sgtula_cuda_theopoula_step(list, &config, 0, stream));
  REFUSED(sgtula_cuda_list_take_counts(list, stream, NULL, NULL), INVALID, "step_size");
  compare();
  sgtula_cuda_list_free(list);
}

static void misplaced_memory_is_refused(void) {
  const sgtula_rule rule = SGTULA_RULE_LANGEVIN;
  sgtula_cuda *absent = NULL;
  sgtula_cuda_list *list = NULL;
  REFUSED(sgtula_cuda_new(999, &absent), DEVICE, "no CUDA device 999");
  REFUSED(sgtula_cuda_list_new(cuda, rule, describe(&host, rule), 3, stream, &list), INVALID,
          "the weights of tensor 0: a buffer is not in device memory");
  REFUSED(sgtula_cuda_list_new(cuda, 0, describe(device, rule), 3, stream, &list), INVALID, "rule");
  sgtula_tensor *tensors = describe(device, rule);
  tensors[2].master.data = device->weights;
  REFUSED(sgtula_cuda_list_new(cuda, rule, tensors, 3, stream, &list), OVERLAP, "master");
  CHECK(!absent && !list);

  list = list_for(rule);
  sgtula_adamw_config adamw = sgtula_adamw_default_config();
  sgtula_langevin_config langevin = langevin_config(SGTULA_SCHEME_UNIFORM);
  REFUSED(sgtula_cuda_adamw_step(list, &adamw, 0, stream), INVALID, "SGTULA_RULE");
  REFUSED(sgtula_cuda_langevin_norm(list, &langevin, stream, host.norm), INVALID, "norm");
  langevin.mu = 25;
  REFUSED(sgtula_cuda_langevin_step(list, &langevin, 0, stream), INVALID, "step_size");
  compare();
  sgtula_cuda_list_free(list);
}

int main(void) {
  void *context;
  uint64_t address;
  OK(sgtula_cuda_new(0, &cuda));
  CHECK(!cuDevicePrimaryCtxRetain(&context, 0) && !cuCtxPushCurrent_v2(context));
  CHECK(!cuStreamCreate(&stream, 1) && !cuMemAlloc_v2(&address, sizeof host));
  device = (Memory *)(uintptr_t)address;
  fill(host.weights, N, 1), fill(host.gradients, N, 2), fill(host.master, N, 3);
  fill(host.other, N, 4);
  host.gradients[9] = NAN;
  upload();
  RUN(every_step_follows_the_cpu);
  RUN(controls_and_rebinding_reach_the_step);
  RUN(misplaced_memory_is_refused);
  CHECK(!cuMemFree_v2(address) && !cuStreamDestroy_v2(stream));
  CHECK(!cuCtxPopCurrent_v2(&context) && !cuDevicePrimaryCtxRelease_v2(0));
  sgtula_cuda_free(cuda);
}
