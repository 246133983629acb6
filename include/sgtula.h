// sgtula: tamed Langevin sampling and the SG-TheoPouLA optimiser. MIT or Apache 2.0.
//
// Rules for every function:
//
// - One that can fail returns an sgtula_status, and sgtula_last_error() then names the cause. A call
//   that is refused has changed nothing, its outputs included. No call exits or unwinds; only
//   SGTULA_ERROR_INTERNAL prints anything.
// - Null and misaligned pointers are refused, as are buffers that overlap one that is written. A
//   pointer may be null where its comment says so, or if its length is 0. What cannot be checked is
//   yours to keep: a pointer must reach as many live elements as you say, and no other thread may
//   write to them, or read those that the call writes, until it returns.
// - No pointer is kept after a call unless its comment says so.
// - Start each config from its default function, and other structs from zeros. Later versions add
//   fields out of `reserved`, so sizes never change and old programs keep working. An old library
//   refuses a struct in which a new field is set.
// - Each _new has a _free, which accepts null and must be the handle's last use. Any thread may use
//   a handle. Contexts and devices may be shared; for other handles, a call that is made during
//   another gets SGTULA_ERROR_BUSY.
// - Callbacks take `userdata` first, and must return: no exception or longjmp may leave them.
// - Everything but the GPU calls works in a forked child.

// ffi/generate-header makes sgtula.h from ffi/sgtula.h.in and the Rust source. Edit those.

#ifndef SGTULA_H
#define SGTULA_H

#include <stddef.h>
#include <stdint.h>

// -------------------------------------------------------------------------------------------------
// Part 1: functions that never allocate. The firmware library has these alone.
// -------------------------------------------------------------------------------------------------

// The version of this header: 10000 * major + 100 * minor + patch.
#define SGTULA_VERSION_NUMBER 100

// Leaves a setting to the library, where the setting says that it may be.
#define SGTULA_AUTO -1.0

// The floats of memory that an sgtula_chain needs for each coordinate. Some are spare, for later
// versions.
#define SGTULA_CHAIN_FLOATS 20

// What a call came to: SGTULA_OK, or one of the SGTULA_ERROR codes. Later versions may add codes.
typedef uint32_t sgtula_status;

// Who multiplies a folded momentum by beta1: one of the SGTULA_FOLD values.
typedef uint32_t sgtula_fold;

// Settings of SG-TheoPouLA. The defaults are the paper's, at depth 12.
typedef struct {
  // lambda, from 0 to 1e6; by default 0.01. Each weight moves by about lambda^1.5 a step.
  double step_size;
  // epsilon, above 0; by default 1e-11. Momenta smaller than this get the full boost.
  double threshold;
  // The share of the momentum that each step keeps, below 1; by default 0.82.
  double beta1;
  // Each step removes the share step_size * weight_decay of every weight. By default 0.1.
  double weight_decay;
  // Multiplies each gradient first, as for loss scaling or clipping. By default 1.
  double gradient_scale;
  // beta: noise of variance 2 lambda / beta is added. By default infinite, for no noise.
  double inverse_temperature;
  // The product of beta1 over all earlier steps. By default SGTULA_AUTO: beta1 is constant.
  double earlier_beta1_product;
  // For SGTULA_FOLD_UPDATE_DECAYS, the next step's beta1. By default SGTULA_AUTO: the same.
  double next_beta1;
  // The seed of the noise and of stochastic rounding.
  uint64_t seed;
  // Calls for one step share their random numbers unless their streams or offsets differ.
  uint64_t stream;
  // The index of the call's first coordinate, in a longer vector.
  uint64_t offset;
  // For folded steps. By default SGTULA_FOLD_UPDATE_DECAYS.
  sgtula_fold fold;
  // Room for later versions.
  uint32_t reserved[15];
} sgtula_theopoula_config;

// Settings of AdamW. The defaults are PyTorch's.
typedef struct {
  // The learning rate, from 0 to 1e6; by default 0.001.
  double step_size;
  // The share of the momentum that each step keeps, below 1; by default 0.9.
  double beta1;
  // The share of the variance that each step keeps, below 1; by default 0.999.
  double beta2;
  // Added to the root of the corrected variance; at least 1e-16, and by default 1e-8.
  double epsilon;
  // Each step removes the share step_size * weight_decay of every weight. By default 0.01.
  double weight_decay;
  // Multiplies each gradient first, as for loss scaling or clipping. By default 1.
  double gradient_scale;
  // The seed of stochastic rounding.
  uint64_t seed;
  // Calls for one step share their random numbers unless their streams or offsets differ.
  uint64_t stream;
  // The index of the call's first coordinate, in a longer vector.
  uint64_t offset;
  // Room for later versions.
  uint32_t reserved[16];
} sgtula_adamw_config;

// How a Langevin step tames the subgradient: one of the SGTULA_SCHEME values.
typedef uint32_t sgtula_scheme;

// Settings of an unadjusted Langevin step, whose draws are biased, and more so for a larger step.
typedef struct {
  // lambda, below 1 / (4 mu). It has no default, and must be set.
  double step_size;
  // The part mu * x of the subgradient is left untamed. It has no default, and must be set.
  double mu;
  // beta: the target is exp(-beta u). By default 1; infinity turns the noise off.
  double inverse_temperature;
  // Multiplies each subgradient first, as for a minibatch. By default 1.
  double gradient_scale;
  // The seed of the noise and of stochastic rounding.
  uint64_t seed;
  // Give each chain its own.
  uint64_t stream;
  // The index of the call's first coordinate, in a longer vector.
  uint64_t offset;
  // By default SGTULA_SCHEME_COORDINATEWISE.
  sgtula_scheme scheme;
  // Room for later versions.
  uint32_t reserved[15];
} sgtula_langevin_config;

// The shape of the step size's fall: one of the SGTULA_DECAY values.
typedef uint32_t sgtula_decay;

// How settings change over a run. It is a function of the step number, and holds no state.
typedef struct {
  // The step size rises linearly to its peak over these.
  uint64_t warmup_steps;
  // It has fallen to final_fraction of the peak by the last of these, and then stays.
  uint64_t total_steps;
  // From 0 to 1; by default 0.05.
  double final_fraction;
  // The threshold moves log-linearly from this to the config's over the warm-up. By default the
  // paper's 3e-4; SGTULA_AUTO keeps it constant.
  double first_threshold;
  // beta1 moves linearly from this to the config's. By default SGTULA_AUTO: it is constant.
  double first_beta1;
  // The steps that beta1 takes to get there. By default the warm-up's.
  uint64_t beta1_steps;
  // By default SGTULA_DECAY_COSINE.
  sgtula_decay decay;
  // Room for later versions.
  uint32_t reserved[15];
} sgtula_schedule;

// Unadjusted SG-TULAc steps in float, on fixed arrays, with fixed settings and a generator of their
// own. They suit a microcontroller better than sgtula_langevin_step_f32(), and use no double.
//
// The struct is yours to place. Do not copy or move it, or use it on two threads at once.
typedef struct {
  // Private.
  uint64_t opaque[19];
  // The coordinates that steps have left alone, because their subgradients were NaN. It is yours
  // to read and to reset.
  uint64_t skipped;
} sgtula_stepper;

// Writes u at `position` to `value`, and all of a subgradient there. An infinite value rules the
// point out. It returns 0, or anything else to fail the call.
typedef int (*sgtula_chain_callback)(void *userdata,
                                     const float *position,
                                     size_t dimension,
                                     float *value,
                                     float *subgradient);

// A chain's potential and settings. The chain keeps its pointers.
typedef struct {
  // The seed of the noise.
  uint64_t seed;
  // Give each chain its own.
  uint64_t stream;
  // The number of coordinates. It must be set.
  size_t dimension;
  // It must be set, and stay the same function of the position.
  sgtula_chain_callback evaluate;
  // For `evaluate`.
  void *userdata;
  // Null, or each coordinate's lower bound, which may be -INFINITY.
  const float *lower;
  // Null, or each coordinate's upper bound, which may be INFINITY.
  const float *upper;
  // About how many steps tune the chain, from 100 to 1e6; by default 1000.
  uint32_t warm_up;
  // A step calls `evaluate` at most 2 * 3^retries - 1 times, and usually once. More let the chain
  // into narrower places. By default 1.
  uint32_t retries;
  // Room for later versions.
  uint32_t reserved[8];
} sgtula_chain_config;

// One self-tuning Metropolis chain on exp(-u), in float and in your memory, for a control loop. It
// has no bias, and advances one bounded step at a time.
//
// The struct is yours to place. Do not copy or move it, or use it on two threads at once.
typedef struct {
  // Private.
  uint64_t opaque[40];
  // Private.
  void *opaque_pointers[56];
} sgtula_chain;

// What a chain has found out about one coordinate. Whatever it has too few draws for is NaN.
typedef struct {
  // The mean.
  float mean;
  // The standard deviation under the target.
  float sd;
  // The standard error of the mean, which more steps reduce.
  float monte_carlo_error;
  // How many independent draws would give that error.
  float effective_draws;
  // Room for later versions.
  uint32_t reserved[4];
} sgtula_chain_estimate;

// Whether a chain's estimates can be relied on. Everything is counted from the end of warm-up.
typedef struct {
  // The steps taken.
  uint64_t draws;
  // Those that met a NaN or a value of -INFINITY.
  uint64_t undefined;
  // The share of them that moved.
  float acceptance;
  // The least of any coordinate.
  float effective_draws;
  // 1 or 0. One chain cannot tell that it has missed a separate mode.
  uint32_t is_trustworthy;
  // 0 if float is too coarse for the target, which is then not trusted: for a coordinate's spread
  // at its distance from zero or from its bounds, or for mass that lies against a bound.
  uint32_t is_resolved;
  // Room for later versions.
  uint32_t reserved[4];
} sgtula_chain_health;

// The call succeeded.
#define SGTULA_OK 0

// A pointer that is needed is null.
#define SGTULA_ERROR_NULL 1

// A pointer is not aligned to what it points at.
#define SGTULA_ERROR_MISALIGNED 2

// A buffer that the call writes to overlaps another.
#define SGTULA_ERROR_OVERLAP 3

// A setting, length or format is out of range.
#define SGTULA_ERROR_INVALID 4

// This version or build of the library cannot do that.
#define SGTULA_ERROR_UNSUPPORTED 5

// Memory or threads ran out.
#define SGTULA_ERROR_RESOURCES 6

// Another call is using the handle.
#define SGTULA_ERROR_BUSY 7

// A file or directory could not be used.
#define SGTULA_ERROR_FILE 8

// Saved state is damaged, or was made for something else.
#define SGTULA_ERROR_SAVED_STATE 9

// A callback returned nonzero.
#define SGTULA_ERROR_CALLBACK 10

// The potential cannot be sampled from this start or by this method.
#define SGTULA_ERROR_POTENTIAL 11

// A run has finished, but its draws should not be trusted.
#define SGTULA_ERROR_NOT_CONVERGED 12

// A GPU or its driver is missing, unfit, or has failed.
#define SGTULA_ERROR_DEVICE 13

// A bug in the library. What the call was to write is now unspecified.
#define SGTULA_ERROR_INTERNAL 14

// The step does, for backward passes that can only add.
#define SGTULA_FOLD_UPDATE_DECAYS 1

// Each step's first backward pass does. The step is faster, since it only reads the momentum.
#define SGTULA_FOLD_BACKWARD_DECAYS 2

// SG-TULAc: each coordinate by its own size.
#define SGTULA_SCHEME_COORDINATEWISE 1

// SG-TULAu: by one norm over all coordinates.
#define SGTULA_SCHEME_UNIFORM 2

// ULA: not at all.
#define SGTULA_SCHEME_UNTAMED 3

// Half a cosine wave.
#define SGTULA_DECAY_COSINE 1

// A straight line.
#define SGTULA_DECAY_LINEAR 2

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

// A fixed text for any status, known or not. sgtula_last_error() says more.
const char *sgtula_status_message(sgtula_status status);

// Why this thread's last failed call failed, such as "beta1 must be at least 0 and below 1". It is
// UTF-8, never null, and valid until another call fails on this thread. Firmware has one text for
// the whole program.
const char *sgtula_last_error(void);

// The version of the library, in the form of SGTULA_VERSION_NUMBER.
uint32_t sgtula_version_number(void);

// The version of the library, as "major.minor.patch".
const char *sgtula_version(void);

// The default settings of SG-TheoPouLA.
sgtula_theopoula_config sgtula_theopoula_default_config(void);

// The default settings of AdamW.
sgtula_adamw_config sgtula_adamw_default_config(void);

// The default settings of a Langevin step. Steps refuse them until step_size and mu are set.
sgtula_langevin_config sgtula_langevin_default_config(void);

// The paper's schedule for a run of this length.
sgtula_schedule sgtula_default_schedule(uint64_t warmup_steps, uint64_t total_steps);

// Gives what to multiply any peak step size by at this step.
sgtula_status sgtula_schedule_factor(const sgtula_schedule *schedule,
                                     uint64_t step,
                                     double *factor);

// Gives SG-TheoPouLA's settings at this step. `base` has the peak step size and the final
// threshold and beta1, and may not be `scheduled` itself.
sgtula_status sgtula_schedule_theopoula(const sgtula_schedule *schedule,
                                        const sgtula_theopoula_config *base,
                                        uint64_t step,
                                        sgtula_theopoula_config *scheduled);

// Takes step number `step` of SG-TheoPouLA, counted from 0, on the calling thread. The momentum
// starts as zeros. A coordinate whose gradient is not finite is left alone, and counted in
// `skipped`, which may be null.
sgtula_status sgtula_theopoula_step_f32(const sgtula_theopoula_config *config,
                                        uint64_t step,
                                        float *weights,
                                        const float *gradients,
                                        float *momentum,
                                        size_t length,
                                        size_t *skipped);

// sgtula_theopoula_step_f32() in double precision.
sgtula_status sgtula_theopoula_step_f64(const sgtula_theopoula_config *config,
                                        uint64_t step,
                                        double *weights,
                                        const double *gradients,
                                        double *momentum,
                                        size_t length,
                                        size_t *skipped);

// Takes a step of SG-TheoPouLA whose gradient the backward pass has added to the momentum, as
// sgtula_theopoula_accumulation() says. A momentum that is not finite is reset and counted.
sgtula_status sgtula_theopoula_folded_step_f32(const sgtula_theopoula_config *config,
                                               uint64_t step,
                                               float *weights,
                                               float *momentum,
                                               size_t length,
                                               size_t *skipped);

// sgtula_theopoula_folded_step_f32() in double precision.
sgtula_status sgtula_theopoula_folded_step_f64(const sgtula_theopoula_config *config,
                                               uint64_t step,
                                               double *weights,
                                               double *momentum,
                                               size_t length,
                                               size_t *skipped);

// Takes step number `step` of AdamW, counted from 0. The momentum and the variance start as zeros.
sgtula_status sgtula_adamw_step_f32(const sgtula_adamw_config *config,
                                    uint64_t step,
                                    float *weights,
                                    const float *gradients,
                                    float *momentum,
                                    float *variance,
                                    size_t length,
                                    size_t *skipped);

// sgtula_adamw_step_f32() in double precision.
sgtula_status sgtula_adamw_step_f64(const sgtula_adamw_config *config,
                                    uint64_t step,
                                    double *weights,
                                    const double *gradients,
                                    double *momentum,
                                    double *variance,
                                    size_t length,
                                    size_t *skipped);

// Takes an unadjusted Langevin step. The noise is a function of `step`, so count it up. A
// coordinate whose subgradient is NaN is left alone, and counted.
sgtula_status sgtula_langevin_step_f32(const sgtula_langevin_config *config,
                                       uint64_t step,
                                       float *position,
                                       const float *subgradient,
                                       size_t length,
                                       size_t *skipped);

// sgtula_langevin_step_f32() in double precision.
sgtula_status sgtula_langevin_step_f64(const sgtula_langevin_config *config,
                                       uint64_t step,
                                       double *position,
                                       const double *subgradient,
                                       size_t length,
                                       size_t *skipped);

// Gives how a folded step's backward pass must add its gradient:
// momentum = keep * momentum + gain * gradient. Later micro-batches of the same step use a keep of
// 1, and each brings its share of the mean gradient. Across ranks, average the momentum.
sgtula_status sgtula_theopoula_accumulation(const sgtula_theopoula_config *config,
                                            double *keep,
                                            double *gain);

// Initialises a stepper, which keeps both arrays. The settings mean what they do in
// sgtula_langevin_config. Never call this during a step, as from an interrupt.
sgtula_status sgtula_stepper_init(sgtula_stepper *stepper,
                                  float *position,
                                  const float *subgradient,
                                  size_t length,
                                  float step_size,
                                  float mu,
                                  float inverse_temperature,
                                  uint64_t seed,
                                  uint64_t stream);

// Moves the position one step, given the subgradient that you have written.
sgtula_status sgtula_stepper_step(sgtula_stepper *stepper);

// A chain's default settings.
sgtula_chain_config sgtula_chain_default_config(void);

// Starts a chain at `start`, and evaluates the potential there. `memory` has `floats` floats, at
// least SGTULA_CHAIN_FLOATS * dimension, and is the chain's from now on. After a failure,
// initialise the chain again before you use it. Never call this during another call on the chain.
sgtula_status sgtula_chain_init(sgtula_chain *chain,
                                const sgtula_chain_config *config,
                                const float *start,
                                float *memory,
                                size_t floats);

// Takes one step, and gives whether that made a draw, which it does not during warm-up. `position`
// gets where the chain is. Either output may be null. If the callback fails, its point is
// ruled out, the step is completed and counted, and the call fails; the chain can go on.
sgtula_status sgtula_chain_step(sgtula_chain *chain, float *position, uint32_t *is_draw);

// Gives a coordinate's estimate from all draws so far. There must have been one.
sgtula_status sgtula_chain_get_estimate(sgtula_chain *chain,
                                        size_t coordinate,
                                        sgtula_chain_estimate *estimate);

// Gives whether to trust the estimates. It costs a few divisions for each coordinate.
sgtula_status sgtula_chain_get_health(sgtula_chain *chain, sgtula_chain_health *health);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

// -------------------------------------------------------------------------------------------------
// Part 2: tensor lists, threads, the optimiser, the sampler and GPUs.
// -------------------------------------------------------------------------------------------------

// The values that share a scale. A tensor's last block may be shorter.
#define SGTULA_BLOCK_LENGTH 256

// For sgtula_wgpu_new(): the best GPU, and never a software adapter, which is slower than the CPU.
#define SGTULA_WGPU_BEST 4294967295

// Threads that share a step's work with the calling one. Results do not depend on their number.
//
// Any number of calls may use a context at once. One that finds its threads busy, or that is made
// in a forked child, runs on the calling thread alone, as does a call given a null context.
typedef struct sgtula_context sgtula_context;

// The kernels, loaded into a device's primary context, which is the CUDA runtime's too. Any thread
// may use it, and its current context is left as it was. CUDA does not survive a fork.
typedef struct sgtula_cuda sgtula_cuda;

// Your tensors in device memory, made ready for one kind of step.
//
// A step on it only queues work, and neither allocates nor waits. Each call takes a cudaStream_t:
// null is the legacy default stream, so pass cudaStreamPerThread if that is yours.
typedef struct sgtula_cuda_list sgtula_cuda_list;

// Groups of your tensors in host memory, each with its own settings, and the state that steps them.
// It counts the steps, follows a changing beta1, and gives no two tensors the same random numbers.
typedef struct sgtula_optimizer sgtula_optimizer;

// Self-tuning chains on one potential.
typedef struct sgtula_sampler sgtula_sampler;

// A GPU under Vulkan, Metal or DX12.
typedef struct sgtula_wgpu sgtula_wgpu;

// Copies on a GPU of your tensors in host memory, made ready for one kind of step. A step only
// queues work, and your own buffers change only when you download to them.
typedef struct sgtula_wgpu_list sgtula_wgpu_list;

// How a buffer's elements are stored: one of the SGTULA_FORMAT values.
typedef uint32_t sgtula_format;

// Contiguous elements that a call may write to.
typedef struct {
  // It needs the alignment of one element.
  void *data;
  // It is ignored if the call needs no such buffer.
  sgtula_format format;
} sgtula_buffer;

// Contiguous elements that a call only reads.
typedef struct {
  // It needs the alignment of one element.
  const void *data;
  // It is ignored if the call needs no such buffer.
  sgtula_format format;
} sgtula_const_buffer;

// The buffers of one tensor. Start from zeros, and leave null those that the step does not use.
//
// A step computes in float, or in double if any weights or state are F64; one list cannot have
// both F32 and F64 there. Other formats mix freely, and narrow ones are rounded stochastically.
typedef struct {
  // The elements in each buffer. If it is 0, the buffers are not looked at.
  size_t length;
  // The weights, or a chain's position: F32, F64, BF16 or F16.
  sgtula_buffer weights;
  // The gradients or subgradients: F32, F64, BF16 or F16. Tensors may share them.
  sgtula_const_buffer gradients;
  // F32 or F64; BF16 unless the step is folded; BLOCKWISE_8 for plain SG-TheoPouLA. It starts as
  // zeros.
  sgtula_buffer momentum;
  // For AdamW: F32, F64 or BF16. It starts as zeros.
  sgtula_buffer variance;
  // Optional, beside BF16 or F16 weights: F32 or F64 values that you first copy from them. The
  // step updates these, and overwrites the weights with the nearest values.
  sgtula_buffer master;
  // For a BLOCKWISE_8 momentum: one for each block. They start as zeros.
  float *scales;
  // Room for later versions.
  uint32_t reserved[8];
} sgtula_tensor;

// Takes `size` more bytes. It returns 0, or anything else to fail the call.
typedef int (*sgtula_write_callback)(void *userdata, const void *bytes, size_t size);

// Writes u at `position` to `value`, and all of a subgradient there. An infinite value rules the
// point out. It returns 0, or anything else to stop the run.
typedef int (*sgtula_potential_callback)(void *userdata,
                                         const double *position,
                                         size_t dimension,
                                         double *value,
                                         double *subgradient);

// Is called just before each evaluation of a minibatch, on the same thread. Draw the batch from
// all three numbers, and a run will repeat and resume exactly.
typedef void (*sgtula_batch_callback)(void *userdata, uint64_t seed, uint64_t stream, uint64_t step);

// What a potential's callback delivers: one of the SGTULA_ORACLE values.
typedef uint32_t sgtula_oracle;

// The function u of a target exp(-beta u). Start from zeros; only the first two are needed.
typedef struct {
  // The number of coordinates, at most 2^27.
  size_t dimension;
  // With more than one thread, it is called from several at once.
  sgtula_potential_callback evaluate;
  // For the callbacks. It must outlive the sampler.
  void *userdata;
  // Each coordinate's lower bound, which may be -INFINITY. They are copied.
  const double *lower;
  // Each coordinate's upper bound, which may be INFINITY. They are copied.
  const double *upper;
  // For SGTULA_ORACLE_MINIBATCH.
  sgtula_batch_callback select_batch;
  // What `evaluate` delivers.
  sgtula_oracle oracle;
  // Room for later versions.
  uint32_t reserved[15];
} sgtula_potential;

// How a chain moves: one of the SGTULA_METHOD values.
typedef uint32_t sgtula_method;

// How warm-up whitens the coordinates: one of the SGTULA_PRECONDITIONER values.
typedef uint32_t sgtula_preconditioner;

// What is kept of the draws: one of the SGTULA_KEEP values.
typedef uint32_t sgtula_keep;

// The settings of a run of the sampler. The defaults need no tuning.
typedef struct {
  // At most 1024; by default 4.
  size_t chains;
  // From each chain; by default 1000.
  uint64_t draws;
  // The seed of all randomness.
  uint64_t seed;
  // By default 1, so that callbacks come only on the calling thread. 0 is one for each core. The
  // draws do not depend on it.
  size_t threads;
  // The point that chains start around, which is copied. By default null, for zero.
  const double *start;
  // Each start is moved by up to this much, in unconstrained coordinates. By default 2.
  double spread;
  // beta: the target is exp(-beta u). By default 1.
  double inverse_temperature;
  // lambda, in whitened coordinates. By default SGTULA_AUTO: it is tuned.
  double step_size;
  // Warm-up goes on until the chain mixes, and for at least this many steps.
  uint64_t min_warmup;
  // Steps per draw. By default 0: enough to leave little correlation between draws.
  uint64_t thin;
  // The most that `thin` is tuned to, which also bounds warm-up. By default 4096.
  uint64_t max_thin;
  // A run that has not converged becomes the warm-up of a longer one, up to this many runs. By
  // default 3.
  uint32_t attempts;
  // By default SGTULA_METHOD_METROPOLIS.
  sgtula_method method;
  // By default SGTULA_PRECONDITIONER_AUTO.
  sgtula_preconditioner preconditioner;
  // By default SGTULA_KEEP_DRAWS.
  sgtula_keep keep;
  // Room for later versions.
  uint32_t reserved[16];
} sgtula_sampler_config;

// Is called on the calling thread about every 50 ms, with the share of the work that is done. For
// the sampler that is 0 during each warm-up. It returns 0, or anything else to stop.
typedef int (*sgtula_progress_callback)(void *userdata, double done);

// How a run went.
typedef struct {
  // The potential's evaluations in all chains, warm-up included.
  uint64_t evaluations;
  // The mean steps of a chain before its first kept draw.
  uint64_t warmup;
  // Steps per draw.
  uint64_t thin;
  // Moves that were rejected for a NaN or a value of -INFINITY.
  uint64_t undefined;
  // The chains' mean step size, in whitened coordinates.
  double step_size;
  // The share of moves that were accepted.
  double acceptance;
  // The bias measure. Under Metropolis, a large one means a wrong subgradient or a wall.
  double bias;
  // How many attempts the run took.
  uint32_t attempts;
  // Room for later versions.
  uint32_t reserved[15];
} sgtula_summary;

// One coordinate's estimates and diagnostics, defined as in ArviZ. With SGTULA_KEEP_SUMMARIES, the
// quantiles, mcse_sd and ess_tail are NaN.
typedef struct {
  // The mean.
  double mean;
  // The standard deviation.
  double sd;
  // The 5%, 50% and 95% quantiles.
  double quantiles[3];
  // The Monte Carlo standard error of the mean.
  double mcse_mean;
  // The Monte Carlo standard error of the standard deviation.
  double mcse_sd;
  // The effective sample size of the bulk.
  double ess_bulk;
  // The effective sample size of the tails.
  double ess_tail;
  // Split R-hat.
  double r_hat;
  // Room for later versions.
  uint32_t reserved[8];
} sgtula_statistics;

// The settings of a minimisation, which samples at a rising inverse temperature.
typedef struct {
  // How many chains to run; by default 8.
  size_t starts;
  // The seed of all randomness.
  uint64_t seed;
  // As for the sampler.
  size_t threads;
  // As for the sampler.
  const double *start;
  // As for the sampler.
  double spread;
  // Barriers much higher than its inverse are not crossed. By default 0.1.
  double first_inverse_temperature;
  // The result is within about dimension / this of a local minimum's value. By default 1e10.
  double last_inverse_temperature;
  // The steps at each inverse temperature; by default 512.
  uint64_t stage_steps;
  // Room for later versions.
  uint32_t reserved[16];
} sgtula_minimize_config;

// A kind of step, which says what buffers a tensor has: one of the SGTULA_RULE values.
typedef uint32_t sgtula_rule;

// Single values in device memory, which replace a step's settings when it runs. Start from zeros.
// If one is out of range the step does nothing, and sgtula_cuda_list_take_counts() says why.
typedef struct {
  // The step's number, to which each step adds one. A step cannot be captured without it.
  uint64_t *step;
  // F32 or F64.
  sgtula_const_buffer step_size;
  // F32 or F64, for SG-TheoPouLA.
  sgtula_const_buffer threshold;
  // F32 or F64: for loss scaling, the inverse of the scale. Not for folded steps.
  sgtula_const_buffer gradient_scale;
  // Unless it is zero the step does nothing, and is counted. Not for folded steps.
  const float *skip;
  // Room for later versions.
  uint32_t reserved[16];
} sgtula_cuda_controls;

// Some of a tensor's buffers: SGTULA_PARTS values, joined with |.
typedef uint32_t sgtula_parts;

// A potential whose subgradient is written in WGSL. Start from zeros.
typedef struct {
  // The number of coordinates, at most 512.
  size_t dimension;
  // It defines `fn subgradient(x: Vector) -> Vector`, and may use DIMENSION, Vector, which is
  // array<f32, DIMENSION>, and data. A fault in it is refused with its line and column.
  const char *source;
  // What the source sees as the read-only `data`.
  const float *data;
  // The floats in it.
  size_t data_length;
  // Room for later versions.
  uint32_t reserved[16];
} sgtula_wgpu_target;

// float.
#define SGTULA_FORMAT_F32 1

// double.
#define SGTULA_FORMAT_F64 2

// bfloat16.
#define SGTULA_FORMAT_BF16 3

// IEEE binary16.
#define SGTULA_FORMAT_F16 4

// One byte a value, with a float scale for every SGTULA_BLOCK_LENGTH values.
#define SGTULA_FORMAT_BLOCKWISE_8 5

// Weights, gradients and momentum.
#define SGTULA_RULE_THEOPOULA 1

// Weights and momentum.
#define SGTULA_RULE_THEOPOULA_FOLDED 2

// Weights, gradients, momentum and variance.
#define SGTULA_RULE_ADAMW 3

// Weights, which are the position, and gradients.
#define SGTULA_RULE_LANGEVIN 4

// SG-TULAc as a Metropolis proposal. It has no bias, and needs the potential's value.
#define SGTULA_METHOD_METROPOLIS 4

// The paper's SG-TULAc.
#define SGTULA_METHOD_COORDINATEWISE 1

// The paper's SG-TULAu.
#define SGTULA_METHOD_UNIFORM 2

// ULA.
#define SGTULA_METHOD_UNTAMED 3

// Dense in low dimension, and low-rank or diagonal in high.
#define SGTULA_PRECONDITIONER_AUTO 1

// Each coordinate by itself.
#define SGTULA_PRECONDITIONER_DIAGONAL 2

// Not at all.
#define SGTULA_PRECONDITIONER_NONE 3

// All of them: in memory, or on disk if the run has a directory.
#define SGTULA_KEEP_DRAWS 1

// Running summaries, in memory that does not grow with the run.
#define SGTULA_KEEP_SUMMARIES 2

// The value and a subgradient. Metropolis and minimising need this.
#define SGTULA_ORACLE_EXACT 0

// Only a subgradient.
#define SGTULA_ORACLE_SUBGRADIENT 1

// An unbiased estimate of a subgradient.
#define SGTULA_ORACLE_MINIBATCH 2

// The weights, or the position.
#define SGTULA_PARTS_WEIGHTS 1

// The gradients or subgradients.
#define SGTULA_PARTS_GRADIENTS 2

// The momentum and the variance.
#define SGTULA_PARTS_STATE 4

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

// Starts threads: at most 1024 with the calling one, or one for each core if `threads` is 0.
sgtula_status sgtula_context_new(size_t threads, sgtula_context **context);

// Stops the threads.
void sgtula_context_free(sgtula_context *context);

// sgtula_theopoula_step_f32() on a list of tensors in any formats. The list counts as one vector,
// whose coordinates are numbered on from the config's offset. `context` may be null. With no
// tensors, it only checks the config.
sgtula_status sgtula_theopoula_step(const sgtula_context *context,
                                    const sgtula_theopoula_config *config,
                                    uint64_t step,
                                    const sgtula_tensor *tensors,
                                    size_t count,
                                    size_t *skipped);

// sgtula_theopoula_folded_step_f32() on a list of tensors.
sgtula_status sgtula_theopoula_folded_step(const sgtula_context *context,
                                           const sgtula_theopoula_config *config,
                                           uint64_t step,
                                           const sgtula_tensor *tensors,
                                           size_t count,
                                           size_t *skipped);

// sgtula_adamw_step_f32() on a list of tensors.
sgtula_status sgtula_adamw_step(const sgtula_context *context,
                                const sgtula_adamw_config *config,
                                uint64_t step,
                                const sgtula_tensor *tensors,
                                size_t count,
                                size_t *skipped);

// sgtula_langevin_step_f32() on a list of tensors. SG-TULAu takes one norm over them all.
sgtula_status sgtula_langevin_step(const sgtula_context *context,
                                   const sgtula_langevin_config *config,
                                   uint64_t step,
                                   const sgtula_tensor *tensors,
                                   size_t count,
                                   size_t *skipped);

// The first half of a sharded SG-TULAu step, which changes no tensor. It writes three doubles to
// `norm`: sum each over all shards, for sgtula_langevin_apply().
sgtula_status sgtula_langevin_norm(const sgtula_context *context,
                                   const sgtula_langevin_config *config,
                                   const sgtula_tensor *tensors,
                                   size_t count,
                                   double *norm);

// The second half, given the three sums. Set the config's offset to the shard's place.
sgtula_status sgtula_langevin_apply(const sgtula_context *context,
                                    const sgtula_langevin_config *config,
                                    uint64_t step,
                                    const double *norm,
                                    const sgtula_tensor *tensors,
                                    size_t count,
                                    size_t *skipped);

// Makes an optimiser with no groups.
sgtula_status sgtula_optimizer_new(sgtula_optimizer **optimizer);

// Frees the state. Your tensors are left alone.
void sgtula_optimizer_free(sgtula_optimizer *optimizer);

// Adds a group that SG-TheoPouLA steps. Groups are numbered from 0, and there may be 1024.
//
// The optimiser keeps the tensors' weights, gradients and master pointers until it is freed. Leave
// the state's pointers null, and its formats 0 unless you want narrow ones.
sgtula_status sgtula_optimizer_add_theopoula(sgtula_optimizer *optimizer,
                                             const sgtula_theopoula_config *config,
                                             const sgtula_tensor *tensors,
                                             size_t count);

// The same for AdamW.
sgtula_status sgtula_optimizer_add_adamw(sgtula_optimizer *optimizer,
                                         const sgtula_adamw_config *config,
                                         const sgtula_tensor *tensors,
                                         size_t count);

// Gives the settings of an SG-TheoPouLA group.
sgtula_status sgtula_optimizer_get_theopoula(const sgtula_optimizer *optimizer,
                                             size_t group,
                                             sgtula_theopoula_config *config);

// Replaces the settings of an SG-TheoPouLA group.
sgtula_status sgtula_optimizer_set_theopoula(sgtula_optimizer *optimizer,
                                             size_t group,
                                             const sgtula_theopoula_config *config);

// Gives the settings of an AdamW group.
sgtula_status sgtula_optimizer_get_adamw(const sgtula_optimizer *optimizer,
                                         size_t group,
                                         sgtula_adamw_config *config);

// Replaces the settings of an AdamW group.
sgtula_status sgtula_optimizer_set_adamw(sgtula_optimizer *optimizer,
                                         size_t group,
                                         const sgtula_adamw_config *config);

// Steps every group. `context` and `skipped` may be null.
sgtula_status sgtula_optimizer_step(sgtula_optimizer *optimizer,
                                    const sgtula_context *context,
                                    size_t *skipped);

// Gives how many steps have been taken, which is the number of the next.
sgtula_status sgtula_optimizer_steps(const sgtula_optimizer *optimizer, uint64_t *steps);

// Hands `write` the state, settings, step counts and any master weights, as safetensors, in one
// or more pieces. The weights themselves are yours to save.
sgtula_status sgtula_optimizer_save(const sgtula_optimizer *optimizer,
                                    sgtula_write_callback write,
                                    void *userdata);

// Takes back what was saved, whole or not at all, so that later steps repeat bit for bit. First
// add the same groups, with the same lengths and formats.
sgtula_status sgtula_optimizer_restore(sgtula_optimizer *optimizer, const void *bytes, size_t size);

// sgtula_optimizer_save() to a file. It replaces an earlier one only once it is safely written,
// and keeps that one's permissions and any symbolic link to it.
sgtula_status sgtula_optimizer_save_file(const sgtula_optimizer *optimizer, const char *path);

// sgtula_optimizer_restore() from a file.
sgtula_status sgtula_optimizer_restore_file(sgtula_optimizer *optimizer, const char *path);

// Finds a start for each chain. If `directory` is not null, the draws stream to it, with a
// checkpoint every 30 seconds and at the end of each run; one that holds a run is refused.
sgtula_status sgtula_sampler_new(const sgtula_potential *potential,
                                 const sgtula_sampler_config *config,
                                 const char *directory,
                                 sgtula_sampler **sampler);

// Continues the run in `directory`, as if it had never stopped. The potential and the settings
// must be the same, except for the draws and the threads.
sgtula_status sgtula_sampler_resume(const sgtula_potential *potential,
                                    const sgtula_sampler_config *config,
                                    const char *directory,
                                    sgtula_sampler **sampler);

// Frees the chains, and the draws that are in memory.
void sgtula_sampler_free(sgtula_sampler *sampler);

// Warms up, samples and judges the draws. `progress` may be null; a run that it stops can be
// taken up again. After SGTULA_ERROR_NOT_CONVERGED the results can still be read, and
// sgtula_last_error() says what is wrong and what to do.
sgtula_status sgtula_sampler_run(sgtula_sampler *sampler,
                                 sgtula_progress_callback progress,
                                 void *userdata);

// Makes the next run go on until each chain has at least this many draws.
sgtula_status sgtula_sampler_extend(sgtula_sampler *sampler, uint64_t draws);

// Gives how the last run went, if it finished.
sgtula_status sgtula_sampler_summary(const sgtula_sampler *sampler, sgtula_summary *summary);

// Gives the last run's statistics, if it finished. `count` must be the dimension.
sgtula_status sgtula_sampler_statistics(const sgtula_sampler *sampler,
                                        sgtula_statistics *statistics,
                                        size_t count);

// Gives how many draws every chain has so far.
sgtula_status sgtula_sampler_draw_count(const sgtula_sampler *sampler, size_t *draws);

// Copies the draws out, as values[chain][draw][coordinate]. `count` must be the product of those
// three. If a directory cannot be read, some of them may have been written.
sgtula_status sgtula_sampler_draws(const sgtula_sampler *sampler, double *values, size_t count);

// Looks for the potential's lowest point. `progress` and `value` may be null. If `progress` stops
// it, the call still succeeds, with the best point so far.
sgtula_status sgtula_minimize(const sgtula_potential *potential,
                              const sgtula_minimize_config *config,
                              sgtula_progress_callback progress,
                              void *userdata,
                              double *position,
                              double *value);

// The sampler's default settings.
sgtula_sampler_config sgtula_sampler_default_config(void);

// The default settings of a minimisation.
sgtula_minimize_config sgtula_minimize_default_config(void);

// Opens a device, numbered from 0. It needs a library built with CUDA, and compute capability 8.0.
sgtula_status sgtula_cuda_new(uint32_t device, sgtula_cuda **cuda);

// Frees the handle. Its lists go on working.
void sgtula_cuda_free(sgtula_cuda *cuda);

// Checks tensors whose buffers are in device memory, and keeps those pointers. It allocates and
// waits for `cuda_stream`, so do it once.
sgtula_status sgtula_cuda_list_new(const sgtula_cuda *cuda,
                                   sgtula_rule rule,
                                   const sgtula_tensor *tensors,
                                   size_t count,
                                   void *cuda_stream,
                                   sgtula_cuda_list **list);

// Frees the list, once the work that is queued on it has finished. Your buffers are left alone.
void sgtula_cuda_list_free(sgtula_cuda_list *list);

// Points later steps at other buffers of the same lengths and formats, without waiting.
sgtula_status sgtula_cuda_list_rebind(sgtula_cuda_list *list,
                                      const sgtula_tensor *tensors,
                                      size_t count,
                                      void *cuda_stream);

// Has later steps read these values on the device, and keeps those pointers.
sgtula_status sgtula_cuda_list_set_controls(sgtula_cuda_list *list,
                                            const sgtula_cuda_controls *controls);

// Waits for `cuda_stream`, and gives what the list's steps have skipped since the last such call.
// Either output may be null.
sgtula_status sgtula_cuda_list_take_counts(sgtula_cuda_list *list,
                                           void *cuda_stream,
                                           uint64_t *skipped_coordinates,
                                           uint64_t *skipped_steps);

// Queues sgtula_theopoula_step() on `cuda_stream`.
sgtula_status sgtula_cuda_theopoula_step(sgtula_cuda_list *list,
                                         const sgtula_theopoula_config *config,
                                         uint64_t step,
                                         void *cuda_stream);

// Queues sgtula_theopoula_folded_step() on `cuda_stream`.
sgtula_status sgtula_cuda_theopoula_folded_step(sgtula_cuda_list *list,
                                                const sgtula_theopoula_config *config,
                                                uint64_t step,
                                                void *cuda_stream);

// Queues sgtula_adamw_step() on `cuda_stream`.
sgtula_status sgtula_cuda_adamw_step(sgtula_cuda_list *list,
                                     const sgtula_adamw_config *config,
                                     uint64_t step,
                                     void *cuda_stream);

// Queues sgtula_langevin_step() on `cuda_stream`.
sgtula_status sgtula_cuda_langevin_step(sgtula_cuda_list *list,
                                        const sgtula_langevin_config *config,
                                        uint64_t step,
                                        void *cuda_stream);

// Queues sgtula_langevin_norm() on `cuda_stream`. `norm` is in device memory.
sgtula_status sgtula_cuda_langevin_norm(sgtula_cuda_list *list,
                                        const sgtula_langevin_config *config,
                                        void *cuda_stream,
                                        double *norm);

// Queues sgtula_langevin_apply() on `cuda_stream`. `norm` is in device memory.
sgtula_status sgtula_cuda_langevin_apply(sgtula_cuda_list *list,
                                         const sgtula_langevin_config *config,
                                         uint64_t step,
                                         const double *norm,
                                         void *cuda_stream);

// Opens SGTULA_WGPU_BEST, or an adapter by its number in `sgtula devices`, which may be software.
// It needs a library built with WGPU.
sgtula_status sgtula_wgpu_new(uint32_t adapter, sgtula_wgpu **gpu);

// Frees the handle. Its lists go on working.
void sgtula_wgpu_free(sgtula_wgpu *gpu);

// Gives the adapter's name and API, which end in "software-rendered" if it is no GPU. The text
// lasts as long as the handle.
sgtula_status sgtula_wgpu_describe(const sgtula_wgpu *gpu, const char **description);

// Uploads every buffer of the tensors, which are F32 or BF16 and have no master. It keeps their
// pointers, for later uploads and downloads. Each tensor takes a dispatch, so join small ones.
sgtula_status sgtula_wgpu_list_new(const sgtula_wgpu *gpu,
                                   sgtula_rule rule,
                                   const sgtula_tensor *tensors,
                                   size_t count,
                                   sgtula_wgpu_list **list);

// Frees the copies on the GPU, without downloading them.
void sgtula_wgpu_list_free(sgtula_wgpu_list *list);

// Copies these parts of your tensors to the GPU, for the steps that are queued after this.
sgtula_status sgtula_wgpu_list_upload(sgtula_wgpu_list *list, sgtula_parts parts);

// Waits for the queued steps, and copies the weights, the state or both back to your tensors.
sgtula_status sgtula_wgpu_list_download(sgtula_wgpu_list *list, sgtula_parts parts);

// Waits for the queued steps, and gives how many coordinates they have skipped since the last such
// call. `skipped` may be null.
sgtula_status sgtula_wgpu_list_take_skipped(sgtula_wgpu_list *list, uint64_t *skipped);

// Queues sgtula_theopoula_step() on the GPU's copies.
sgtula_status sgtula_wgpu_theopoula_step(sgtula_wgpu_list *list,
                                         const sgtula_theopoula_config *config,
                                         uint64_t step);

// Queues sgtula_theopoula_folded_step() on the GPU's copies.
sgtula_status sgtula_wgpu_theopoula_folded_step(sgtula_wgpu_list *list,
                                                const sgtula_theopoula_config *config,
                                                uint64_t step);

// Queues sgtula_adamw_step() on the GPU's copies.
sgtula_status sgtula_wgpu_adamw_step(sgtula_wgpu_list *list,
                                     const sgtula_adamw_config *config,
                                     uint64_t step);

// Queues sgtula_langevin_step() on the GPU's copies.
sgtula_status sgtula_wgpu_langevin_step(sgtula_wgpu_list *list,
                                        const sgtula_langevin_config *config,
                                        uint64_t step);

// The settings that sgtula_wgpu_sample() takes by default: 4096 chains of SG-TULAc, diagonally
// whitened, that keep summaries. It takes from 16 chains, does not use `threads`, and refuses
// Metropolis, SGTULA_PRECONDITIONER_NONE and SGTULA_KEEP_DRAWS.
sgtula_sampler_config sgtula_wgpu_sampler_default_config(void);

// Runs unadjusted chains that tune themselves, without leaving the GPU. It writes `statistics`,
// one for each coordinate; `positions`, each chain's last, as [chain][coordinate]; and `summary`.
// The last two and `progress` may be null. They are written after SGTULA_ERROR_NOT_CONVERGED too.
sgtula_status sgtula_wgpu_sample(const sgtula_wgpu *gpu,
                                 const sgtula_wgpu_target *target,
                                 const sgtula_sampler_config *config,
                                 sgtula_progress_callback progress,
                                 void *userdata,
                                 sgtula_statistics *statistics,
                                 float *positions,
                                 sgtula_summary *summary);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#endif  // SGTULA_H
