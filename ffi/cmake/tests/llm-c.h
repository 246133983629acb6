// The names that the snippets of docs/llm-c.md take from llm.c: from train_gpt2.c when they are
// compiled as C, and from train_gpt2.cu as C++.

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

enum { NUM_PARAMETER_TENSORS = 16 };

#ifndef __cplusplus
typedef struct {
  size_t num_parameters, param_sizes[NUM_PARAMETER_TENSORS];
  float *params_memory, *grads_memory, *m_memory, *v_memory;
} GPT2;
#else
using floatX = uint16_t;
extern struct CUstream_st *main_stream;
int cudaGetDevice(int *device);
void cudaCheck(int error);
struct GPT2 {
  size_t param_elements[NUM_PARAMETER_TENSORS];
  void *params_memory, *grads_memory;
  float *m_memory, *master_weights;
};
#endif
