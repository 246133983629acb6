// Part of sgtula_torch.hpp: a group's options and a parameter's state.

#ifndef SGTULA_TORCH_OPTIONS_HPP
#define SGTULA_TORCH_OPTIONS_HPP

#include <torch/optim/optimizer.h>

#include <cstdint>
#include <optional>
#include <string>

#include "../sgtula.h"

namespace sgtula {

// How momentum is stored. Full is double for double parameters, and float for all others.
enum class MomentumFormat : std::int64_t { Full, BFloat16, Blockwise8 };

// Each option's type, name and default. sgtula.h describes them, with lr as step_size and eps as
// threshold.
#define SGTULA_OPTIONS(X)                                                               \
  X(double, lr, sgtula_theopoula_default_config().step_size)                            \
  X(double, beta1, sgtula_theopoula_default_config().beta1)                             \
  X(double, eps, sgtula_theopoula_default_config().threshold)                           \
  X(double, first_eps, sgtula_default_schedule(0, 1).first_threshold)                   \
  X(std::uint64_t, eps_warmup_steps, 0)                                                 \
  X(double, weight_decay, sgtula_theopoula_default_config().weight_decay)               \
  X(double, gradient_scale, sgtula_theopoula_default_config().gradient_scale)           \
  X(double, inverse_temperature, sgtula_theopoula_default_config().inverse_temperature) \
  X(std::uint64_t, seed, sgtula_theopoula_default_config().seed)                        \
  X(MomentumFormat, momentum_format, MomentumFormat::Full)

// Read an option with name(), and set it with name(value). A group takes those that it has not set
// from the optimiser's defaults.
class SGTheoPouLAOptions : public torch::optim::OptimizerCloneableOptions<SGTheoPouLAOptions> {
 public:
  SGTheoPouLAOptions() = default;
  SGTheoPouLAOptions(double rate) : lr_(rate) {}

#define SGTULA_ACCESSORS(Type, name, initial)                \
  Type name() const { return name##_ ? *name##_ : initial; } \
  SGTheoPouLAOptions &name(Type value) { return name##_ = value, *this; }
  SGTULA_OPTIONS(SGTULA_ACCESSORS)
#undef SGTULA_ACCESSORS

  double get_lr() const override { return lr(); }
  void set_lr(double rate) override { lr(rate); }

 private:
  friend class SGTheoPouLA;

  void inherit(const SGTheoPouLAOptions &defaults) {
#define SGTULA_INHERIT(Type, name, initial) name(name##_.value_or(defaults.name()));
    SGTULA_OPTIONS(SGTULA_INHERIT)
#undef SGTULA_INHERIT
  }

  template <class Transfer>
  void transfer(Transfer &archive, const std::string &prefix) {
#define SGTULA_TRANSFER(Type, name, initial) name(archive.number(prefix + #name, name()));
    SGTULA_OPTIONS(SGTULA_TRANSFER)
#undef SGTULA_TRANSFER
  }

#define SGTULA_FIELD(Type, name, initial) std::optional<Type> name##_;
  SGTULA_OPTIONS(SGTULA_FIELD)
#undef SGTULA_FIELD
};

#undef SGTULA_OPTIONS

// What state() holds for a parameter, once it has had a gradient.
struct SGTheoPouLAParamState : torch::optim::OptimizerCloneableParamState<SGTheoPouLAParamState> {
  // The steps in which it had one.
  TORCH_ARG(std::int64_t, step) = 0;
  // The product of beta1 over those steps, for the bias correction.
  TORCH_ARG(double, beta1_product) = 1;
  // Dense, and of the parameter's shape. Blockwise8 codes are bytes.
  TORCH_ARG(at::Tensor, momentum);
  // For Blockwise8: one for each block of codes, in the order of memory.
  TORCH_ARG(at::Tensor, scales);
};

}  // namespace sgtula

#endif  // SGTULA_TORCH_OPTIONS_HPP
