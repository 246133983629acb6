// ../c/trainer.c with the optimiser on a GPU, working on this program's own memory and stream.
// The gradient comes from the host, so that no nvcc is needed; your backward kernels go there.
//
// It has been compiled and linked, but has not run on a GPU.

#include <cuda_runtime_api.h>
#include <sgtula.h>
#include <stdio.h>
#include <stdlib.h>

#include "../c/spirals.h"

enum { WARMUP_STEPS = 40, STEPS = 2000, BYTES = PARAMETERS * sizeof(float) };

static void check(sgtula_status status) {
  if (status == SGTULA_OK) return;
  fprintf(stderr, "sgtula: %s\n", sgtula_last_error());
  exit(EXIT_FAILURE);
}

static void check_cuda(cudaError_t error) {
  if (error == cudaSuccess) return;
  fprintf(stderr, "CUDA: %s\n", cudaGetErrorString(error));
  exit(EXIT_FAILURE);
}

int main(void) {
  float host_weights[PARAMETERS], host_gradients[PARAMETERS];
  uint64_t random = 1;
  initialise(host_weights, &random);

  cudaStream_t stream;
  void *weights, *gradients, *momentum;
  check_cuda(cudaSetDevice(0));
  check_cuda(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
  check_cuda(cudaMalloc(&weights, BYTES));
  check_cuda(cudaMalloc(&gradients, BYTES));
  check_cuda(cudaMalloc(&momentum, BYTES));
  check_cuda(cudaMemcpyAsync(weights, host_weights, BYTES, cudaMemcpyHostToDevice, stream));
  check_cuda(cudaMemsetAsync(momentum, 0, BYTES, stream));

  // A list is made once. A step on it is then one launch, however many tensors it has.
  sgtula_tensor tensor = {.length = PARAMETERS,
                          .weights = {weights, SGTULA_FORMAT_F32},
                          .gradients = {gradients, SGTULA_FORMAT_F32},
                          .momentum = {momentum, SGTULA_FORMAT_F32}};
  sgtula_cuda *cuda;
  sgtula_cuda_list *list;
  check(sgtula_cuda_new(0, &cuda));
  check(sgtula_cuda_list_new(cuda, SGTULA_RULE_THEOPOULA, &tensor, 1, stream, &list));

  sgtula_theopoula_config peak = sgtula_theopoula_default_config();
  peak.step_size = 0.1;
  peak.weight_decay = 0.001;
  sgtula_schedule schedule = sgtula_default_schedule(WARMUP_STEPS, STEPS);

  for (int step = 0; step < STEPS; step++) {
    float loss = backward(host_weights, host_gradients, &random);
    if (step % 250 == 0) printf("step %4d: loss %.4f\n", step, loss);
    check_cuda(cudaMemcpyAsync(gradients, host_gradients, BYTES, cudaMemcpyHostToDevice, stream));

    // The stream orders the step between the two copies.
    sgtula_theopoula_config config;
    check(sgtula_schedule_theopoula(&schedule, &peak, step, &config));
    check(sgtula_cuda_theopoula_step(list, &config, step, stream));

    check_cuda(cudaMemcpyAsync(host_weights, weights, BYTES, cudaMemcpyDeviceToHost, stream));
    check_cuda(cudaStreamSynchronize(stream));
  }

  uint64_t skipped;
  check(sgtula_cuda_list_take_counts(list, stream, &skipped, NULL));
  if (skipped > 0) fprintf(stderr, "%llu gradients were not finite\n", (unsigned long long)skipped);

  sgtula_cuda_list_free(list);
  sgtula_cuda_free(cuda);
  check_cuda(cudaFree(weights));
  check_cuda(cudaFree(gradients));
  check_cuda(cudaFree(momentum));
  check_cuda(cudaStreamDestroy(stream));
  return has_learnt(host_weights, &random) ? EXIT_SUCCESS : EXIT_FAILURE;
}
