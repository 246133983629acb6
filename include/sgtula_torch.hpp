// SG-TheoPouLA as a torch::optim::Optimizer. docs/libtorch.md is its manual.

#ifndef SGTULA_TORCH_HPP
#define SGTULA_TORCH_HPP

#include <ATen/MemoryOverlap.h>
#include <ATen/Parallel.h>
#include <c10/core/impl/VirtualGuardImpl.h>
#include <torch/optim/optimizer.h>
#include <torch/serialize/archive.h>

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <tuple>
#include <type_traits>
#include <utility>
#include <vector>

#include "sgtula.hpp"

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

namespace detail::libtorch {

// As sgtula::check, but it throws what libtorch's users catch.
template <class... Subject>
void check_call(sgtula_status status, const Subject &...subject) {
  TORCH_CHECK(status == SGTULA_OK, "SGTheoPouLA: ", subject..., ": ", sgtula_last_error());
}

// Names a parameter in messages.
struct Place {
  std::size_t group, index;

  friend std::ostream &operator<<(std::ostream &out, Place place) {
    return out << "parameter " << place.index << " of group " << place.group;
  }
};

// It is 0 for a type that is none of the four floating-point formats.
inline sgtula_format format_of(const at::Tensor &tensor) {
  at::ScalarType type = tensor.scalar_type();
  return type == at::kFloat      ? SGTULA_FORMAT_F32
         : type == at::kDouble   ? SGTULA_FORMAT_F64
         : type == at::kBFloat16 ? SGTULA_FORMAT_BF16
         : type == at::kHalf     ? SGTULA_FORMAT_F16
                                 : 0;
}

inline void check_supported(const at::Tensor &tensor, const char *role, Place place) {
  TORCH_CHECK(tensor.layout() == at::kStrided && !tensor.is_nested(), "SGTheoPouLA: ", role, place,
              " must be an ordinary strided tensor, not a sparse or nested one");
  TORCH_CHECK(format_of(tensor), "SGTheoPouLA: ", role, place,
              " must be Float, Double, BFloat16 or Half, not ", tensor.scalar_type());
  TORCH_CHECK(tensor.is_cpu() || tensor.is_cuda(), "SGTheoPouLA: ", role, place,
              " must be on the CPU or a CUDA device, not ", tensor.device());
}

// Whether both have their values in memory, in the same order. They must have the same shape.
inline bool match_in_memory(const at::Tensor &tensor, const at::Tensor &model) {
  at::IntArrayRef sizes = model.sizes(), wanted = model.strides(), strides = tensor.strides();
  for (std::size_t axis = 0; axis < sizes.size(); ++axis) {
    if (sizes[axis] > 1 && strides[axis] != wanted[axis]) return false;
  }
  return !tensor.is_neg() && !tensor._is_zerotensor();
}

// The tensor itself if it is laid out as the dense `model` is, or else a copy that is.
inline at::Tensor laid_out_as(const at::Tensor &model, const at::Tensor &tensor) {
  if (match_in_memory(tensor, model)) return tensor;
  return at::empty_strided(model.sizes(), model.strides(), model.options().dtype(tensor.dtype()))
      .copy_(tensor);
}

inline std::int64_t block_count(const at::Tensor &tensor) {
  return (tensor.numel() + SGTULA_BLOCK_LENGTH - 1) / SGTULA_BLOCK_LENGTH;
}

// The library trusts the lengths that it is given, and state() and archives can hold anything.
inline void check_state(const SGTheoPouLAParamState &state, const at::Tensor &parameter,
                        Place place) {
  const at::Tensor &momentum = state.momentum(), &scales = state.scales();
  TORCH_CHECK(momentum.defined() && momentum.sizes() == parameter.sizes() &&
                  momentum.is_non_overlapping_and_dense(),
              "SGTheoPouLA: the momentum of ", place, " must be dense, and have its shape");
  TORCH_CHECK(momentum.scalar_type() != at::kByte ||
                  (scales.defined() && scales.scalar_type() == at::kFloat &&
                   scales.is_contiguous() && scales.numel() == block_count(parameter)),
              "SGTheoPouLA: the momentum of ", place, " needs a Float scale for each block");
}

// One parameter's part in a step. Nothing outside it changes until the library has been called.
struct Update {
  Update(const at::Tensor &tensor, Place where)
      : parameter(tensor), gradient(tensor.grad()), place(where) {
    check_supported(parameter, "", place);
    TORCH_CHECK(at::has_internal_overlap(parameter) != at::MemOverlap::Yes, "SGTheoPouLA: ", place,
                " has elements that share memory");
    TORCH_CHECK(!parameter.is_inference() || c10::InferenceMode::is_enabled(),
                "SGTheoPouLA: ", place, " is an inference tensor");
    // Asking to write first parts a copy-on-write tensor from its source.
    address = reinterpret_cast<std::uintptr_t>(parameter.mutable_data_ptr());
    if (!gradient.defined()) return;
    check_supported(gradient, "the gradient of ", place);
    TORCH_CHECK(gradient.sizes() == parameter.sizes() && gradient.device() == parameter.device(),
                "SGTheoPouLA: the gradient of ", place, " must have its shape and device");
  }

  bool is_tied_to(const Update &other) const {
    return address == other.address && parameter.dtype() == other.parameter.dtype() &&
           parameter.sizes() == other.parameter.sizes() &&
           match_in_memory(parameter, other.parameter);
  }

  // Takes over another name for the same weights, whose gradient is a part of theirs.
  void absorb(Update &other) {
    TORCH_CHECK(place.group == other.place.group, "SGTheoPouLA: ", other.place, " is also ", place);
    at::Tensor part = std::exchange(other.gradient, {});
    auto has_part = [&](const at::Tensor &name) {
      return name.grad().defined() && name.grad().is_set_to(part);
    };
    if (part.defined() && !has_part(parameter) && std::ranges::none_of(aliases, has_part)) {
      gradient = gradient.defined() ? gradient + part : part;
    }
    aliases.push_back(other.parameter);
  }

  // Brings the weights, the gradient and the state to one device and one order in memory.
  void stage(const SGTheoPouLAParamState *earlier, MomentumFormat format) {
    bool is_blockwise = format == MomentumFormat::Blockwise8;
    at::ScalarType type = is_blockwise                             ? at::kByte
                          : format == MomentumFormat::BFloat16     ? at::kBFloat16
                          : parameter.scalar_type() == at::kDouble ? at::kDouble
                                                                   : at::kFloat;
    at::Tensor &momentum = state.momentum(), &scales = state.scales();
    if (earlier) {
      check_state(state = *earlier, parameter, place);
      TORCH_CHECK(is_blockwise == (momentum.scalar_type() == at::kByte),
                  "SGTheoPouLA: the momentum of ", place, " cannot change to or from Blockwise8");
    } else {
      momentum = at::empty_like(parameter, type).zero_();
      if (is_blockwise)
        scales = at::zeros(block_count(parameter), parameter.options().dtype(at::kFloat));
    }
    // The state follows a model that has been moved, but codes must stay in their blocks.
    if (momentum.device() != parameter.device() || momentum.scalar_type() != type) {
      momentum = momentum.to(parameter.device(), type);
    }
    if (is_blockwise) {
      if (scales.device() != parameter.device()) scales = scales.to(parameter.device());
    } else if (parameter.is_non_overlapping_and_dense()) {
      momentum = laid_out_as(parameter, momentum);
    }
    weights = laid_out_as(momentum, parameter);
    gradient = laid_out_as(momentum, gradient);
  }

  sgtula_tensor described() const {
    sgtula_tensor out{};
    out.length = static_cast<std::size_t>(weights.numel());
    out.weights = {weights.mutable_data_ptr(), format_of(weights)};
    out.gradients = {gradient.const_data_ptr(), format_of(gradient)};
    out.momentum = {state.momentum().mutable_data_ptr(), format_of(state.momentum())};
    if (state.momentum().scalar_type() == at::kByte) {
      out.momentum.format = SGTULA_FORMAT_BLOCKWISE_8;
      out.scales = state.scales().mutable_data_ptr<float>();
    }
    return out;
  }

  void finish(double beta1) {
    if (!weights.is_same(parameter)) parameter.copy_(weights);
    // So that autograd refuses a graph that saved the old weights.
    parameter.unsafeGetTensorImpl()->bump_version();
    for (const at::Tensor &alias : aliases) alias.unsafeGetTensorImpl()->bump_version();
    ++state.step();
    // Once the correction rounds to none, parameters of any age can share a call.
    double product = state.beta1_product() * beta1;
    state.beta1_product(1 - product == 1 ? 0 : product);
  }

  at::Tensor parameter, gradient, weights;
  Place place;
  std::uintptr_t address;
  std::vector<at::Tensor> aliases;
  SGTheoPouLAParamState state;
};

// Leaves tied weights to the first of their names, and refuses any that overlap only in part.
inline void merge_tied(std::vector<Update> &updates) {
  std::vector<std::pair<std::uintptr_t, Update *>> by_address;
  by_address.reserve(updates.size());
  for (Update &update : updates) by_address.emplace_back(update.address, &update);
  std::sort(by_address.begin(), by_address.end());
  const Update *dense = nullptr;
  for (auto first = by_address.begin(), next = first; next != by_address.end(); ++next) {
    Update &update = *next->second;
    if (first->first != update.address) first = next;
    auto tied =
        std::find_if(first, next, [&](auto &one) { return update.is_tied_to(*one.second); });
    if (tied != next) {
      tied->second->absorb(update);
      continue;
    }
    TORCH_CHECK(!dense || update.address >= dense->address + dense->parameter.nbytes(),
                "SGTheoPouLA: ", update.place, " overlaps ", dense->place);
    if (update.parameter.is_non_overlapping_and_dense()) dense = &update;
  }
}

// Tensors of one group that one call can step.
struct Batch {
  at::Device device;
  sgtula_theopoula_config config;
  std::vector<Update *> updates;
  std::vector<sgtula_tensor> tensors;
};

// The library's lists of CUDA tensors. Making one waits for the device, so they are kept.
class CudaLists {
 public:
  // Does all that may refuse the batches or wait.
  void prepare(const std::vector<Batch> &batches) {
    if (lists_.size() > batches.size() + SPARE_LISTS) {
      collect_counts();
      lists_.clear();
    }
    for (const Batch &batch : batches) {
      if (batch.device.is_cuda()) list_for(batch);
    }
  }

  void step(const Batch &batch, std::uint64_t number) {
    List &list = list_for(batch);
    list.stream = current_stream(batch.device);
    // Gradients move after every zero_grad().
    if (auto addresses = addresses_of(batch); addresses != list.addresses) {
      check_call(sgtula_cuda_list_rebind(list.handle.get(), batch.tensors.data(),
                                         batch.tensors.size(), list.stream),
                 batch.device);
      list.addresses = std::move(addresses);
    }
    check_call(sgtula_cuda_theopoula_step(list.handle.get(), &batch.config, number, list.stream),
               batch.device);
  }

  std::uint64_t take_skipped() {
    collect_counts();
    return std::exchange(skipped_, 0);
  }

 private:
  // Bounds the memory of a model whose set of gradients keeps changing.
  static constexpr std::size_t SPARE_LISTS = 64;

  struct Free {
    void operator()(sgtula_cuda *cuda) const { sgtula_cuda_free(cuda); }
    void operator()(sgtula_cuda_list *list) const { sgtula_cuda_list_free(list); }
  };

  struct List {
    std::unique_ptr<sgtula_cuda_list, Free> handle;
    std::vector<const void *> addresses;
    // Where its last work was queued.
    void *stream;
  };

  // Through c10's generic interface, so that no CUDA header or library is needed.
  static void *current_stream(at::Device device) {
    return c10::impl::VirtualGuardImpl(device.type()).getStream(device).native_handle();
  }

  static std::vector<const void *> addresses_of(const Batch &batch) {
    std::vector<const void *> addresses;
    for (const sgtula_tensor &one : batch.tensors) {
      addresses.insert(addresses.end(),
                       {one.weights.data, one.gradients.data, one.momentum.data, one.scales});
    }
    return addresses;
  }

  List &list_for(const Batch &batch) {
    auto index = static_cast<std::uint32_t>(batch.device.index());
    std::vector<std::size_t> shape{index};
    for (const sgtula_tensor &one : batch.tensors) {
      shape.insert(shape.end(),
                   {one.length, one.weights.format, one.gradients.format, one.momentum.format});
    }
    if (auto found = lists_.find(shape); found != lists_.end()) return found->second;

    auto &device = devices_[index];
    if (!device) {
      sgtula_cuda *opened = nullptr;
      check_call(sgtula_cuda_new(index, &opened), batch.device);
      device.reset(opened);
    }
    List list{nullptr, addresses_of(batch), current_stream(batch.device)};
    sgtula_cuda_list *made = nullptr;
    check_call(sgtula_cuda_list_new(device.get(), SGTULA_RULE_THEOPOULA, batch.tensors.data(),
                                    batch.tensors.size(), list.stream, &made),
               batch.device);
    list.handle.reset(made);
    return lists_.emplace(std::move(shape), std::move(list)).first->second;
  }

  void collect_counts() {
    for (auto &[shape, list] : lists_) {
      std::uint64_t skipped = 0;
      check_call(sgtula_cuda_list_take_counts(list.handle.get(), list.stream, &skipped, nullptr),
                 "CUDA");
      skipped_ += skipped;
    }
  }

  std::map<std::uint32_t, std::unique_ptr<sgtula_cuda, Free>> devices_;
  std::map<std::vector<std::size_t>, List> lists_;
  std::uint64_t skipped_ = 0;
};

// Writes an archive or reads one, so that one description of the stored form serves both. Each
// call takes the value to write, and returns the one that is stored.
template <class Archive>
class Transfer {
 public:
  static constexpr bool IS_READING = std::is_same_v<Archive, torch::serialize::InputArchive>;

  explicit Transfer(Archive &archive) : archive_(archive) {}

  template <class Number>
  Number number(const std::string &key, Number given) {
    using Stored = std::conditional_t<std::is_floating_point_v<Number>, double, std::int64_t>;
    auto stored = value(key, static_cast<Stored>(given)).template to<Stored>();
    mix(&stored, sizeof stored);
    return static_cast<Number>(stored);
  }

  // Returns a copy in host memory, which later steps on either side leave alone.
  at::Tensor tensor(const std::string &key, const at::Tensor &given) {
    auto copy = [](const at::Tensor &from) {
      return from.to(at::kCPU, from.scalar_type(), /*non_blocking=*/false, /*copy=*/true);
    };
    at::Tensor stored = value(key, IS_READING ? at::Tensor() : copy(given)).toTensor();
    TORCH_CHECK(stored.defined() && stored.layout() == at::kStrided, DAMAGED, key, " is not dense");
    if (IS_READING) stored = copy(stored);
    std::int64_t format = format_of(stored);
    mix(&format, sizeof format);
    mix(stored.strides().data(), stored.strides().size() * sizeof(std::int64_t));
    mix(stored.const_data_ptr(), stored.nbytes());
    return stored;
  }

  // For what an archive must have in common with the optimiser that reads it.
  void agree(const std::string &key, const std::string &ours) {
    std::string stored = value(key, ours).toStringRef();
    TORCH_CHECK(stored == ours, "SGTheoPouLA: ", key, " is ", stored, " in the archive, but ", ours,
                " here");
  }

  // libtorch does not verify the checksums of its own zip files.
  void finish() {
    std::uint64_t ours = checksum_;
    TORCH_CHECK(number("checksum", ours) == ours, DAMAGED, "its checksum is wrong");
  }

 private:
  static constexpr const char *DAMAGED =
      "SGTheoPouLA: the archive is damaged, or is not this optimiser's: ";

  c10::IValue value(const std::string &key, const c10::IValue &given) {
    if constexpr (IS_READING) {
      c10::IValue stored;
      TORCH_CHECK(archive_.try_read(key, stored), DAMAGED, key, " is missing");
      TORCH_CHECK(stored.tagKind() == given.tagKind(), DAMAGED, key, " has the wrong type");
      return stored;
    } else {
      archive_.write(key, given);
      return given;
    }
  }

  // Each round is one-to-one, so no change to a single word goes unnoticed.
  void mix(const void *bytes, std::size_t size) {
    for (std::size_t done = 0; done < size; done += sizeof checksum_) {
      std::uint64_t word = 0;
      std::memcpy(&word, static_cast<const char *>(bytes) + done,
                  std::min(sizeof word, size - done));
      checksum_ = (checksum_ ^ word) * 0x9e3779b97f4a7c15;
      checksum_ ^= checksum_ >> 32;
    }
  }

  Archive &archive_;
  std::uint64_t checksum_ = 1;
};

}  // namespace detail::libtorch

// Use it as you would torch::optim::AdamW.
class SGTheoPouLA : public torch::optim::Optimizer {
  using Group = torch::optim::OptimizerParamGroup;
  using Options = SGTheoPouLAOptions;
  using State = SGTheoPouLAParamState;
  using Batch = detail::libtorch::Batch;
  using Update = detail::libtorch::Update;

 public:
  explicit SGTheoPouLA(const std::vector<Group> &groups, const Options &defaults = {})
      : Optimizer(std::vector<Group>(), std::make_unique<Options>(defaults)) {
    for (const Group &group : groups) add_param_group(group);
  }

  explicit SGTheoPouLA(std::vector<at::Tensor> parameters, const Options &defaults = {})
      : SGTheoPouLA(std::vector<Group>(1, Group(std::move(parameters))), defaults) {}

  // Hides the base class's, which drops the options of any optimiser but libtorch's own.
  void add_param_group(const Group &group) {
    auto options =
        std::make_unique<Options>(group.has_options() ? ours(group.options()) : Options());
    options->inherit(ours(defaults()));
    config_for(*options, param_groups_.size(), steps_);
    Optimizer::add_param_group(Group(group.params()));
    param_groups_.back().set_options(std::move(options));
  }

  // A group's options, to read or to change between steps.
  Options &options(std::size_t group = 0) { return ours(param_groups_.at(group).options()); }

  at::Tensor step(LossClosure closure = nullptr) override {
    at::Tensor loss;
    if (closure) {
      at::AutoGradMode with_gradients(true);
      loss = closure();
    }
    at::NoGradGuard without_gradients;
    std::vector<Update> updates = find_updates();
    std::vector<Batch> batches = plan(updates);
    cuda_.prepare(batches);
    std::uint64_t number = steps_;
    for (const Batch &batch : batches) {
      run(batch, number);
      // Even if a later call fails, this step's random numbers are spent.
      steps_ = number + 1;
    }
    steps_ = number + 1;
    return loss;
  }

  // The steps taken, which is the number of the next.
  std::uint64_t steps() const noexcept { return steps_; }

  // How many coordinates have been left alone since the last such call, because their gradients
  // were not finite. It waits for any CUDA device.
  std::uint64_t take_skipped() { return cuda_.take_skipped() + std::exchange(skipped_, 0); }

  void save(torch::serialize::OutputArchive &archive) const override { transfer(archive); }

  // Add the same groups first. If it throws, nothing has changed.
  void load(torch::serialize::InputArchive &archive) override {
    Stored stored = transfer(archive);
    for (std::size_t group = 0; group < stored.options.size(); ++group) {
      config_for(stored.options[group], group, stored.steps);
    }
    // In place, so that references to the options stay good.
    for (std::size_t group = 0; group < stored.options.size(); ++group) {
      options(group) = stored.options[group];
    }
    ours(defaults()) = stored.defaults;
    state_ = std::move(stored.state);
    steps_ = stored.steps;
  }

 private:
  struct Stored {
    std::uint64_t steps;
    Options defaults;
    std::vector<Options> options;
    decltype(state_) state;
  };

  static const Options &ours(const torch::optim::OptimizerOptions &options) {
    auto *cast = dynamic_cast<const Options *>(&options);
    TORCH_CHECK(cast, "SGTheoPouLA: a group's options must be SGTheoPouLAOptions");
    return *cast;
  }
  static Options &ours(torch::optim::OptimizerOptions &options) {
    return const_cast<Options &>(ours(std::as_const(options)));
  }

  State *state_of(const at::Tensor &parameter) const {
    auto found = state_.find(parameter.unsafeGetTensorImpl());
    return found == state_.end() ? nullptr : dynamic_cast<State *>(found->second.get());
  }

  // Throws unless the library accepts the options.
  static sgtula_theopoula_config config_for(const Options &options, std::size_t group,
                                            std::uint64_t step) {
    using detail::libtorch::check_call;
    sgtula_theopoula_config config = sgtula_theopoula_default_config(), scheduled;
    config.step_size = options.lr();
    config.beta1 = options.beta1();
    config.threshold = options.eps();
    config.weight_decay = options.weight_decay();
    config.gradient_scale = options.gradient_scale();
    config.inverse_temperature = options.inverse_temperature();
    config.seed = options.seed();
    check_call(sgtula_theopoula_step(nullptr, &config, step, nullptr, 0, nullptr), "group ", group);
    if (std::uint64_t warmup = options.eps_warmup_steps(); step < warmup) {
      sgtula_schedule schedule = sgtula_default_schedule(warmup, warmup);
      schedule.first_threshold = options.first_eps();
      check_call(sgtula_schedule_theopoula(&schedule, &config, step, &scheduled), "group ", group);
      config.threshold = scheduled.threshold;
    }
    return config;
  }

  std::vector<Update> find_updates() const {
    std::vector<Update> updates;
    for (std::size_t group = 0; group < param_groups_.size(); ++group) {
      const std::vector<at::Tensor> &parameters = param_groups_[group].params();
      for (std::size_t index = 0; index < parameters.size(); ++index) {
        const at::Tensor &parameter = parameters[index];
        // One that lacks a gradient for now may be tied to one that has it.
        if (parameter.numel() > 0 && (parameter.requires_grad() || parameter.grad().defined())) {
          updates.emplace_back(parameter, detail::libtorch::Place{group, index});
        }
      }
    }
    detail::libtorch::merge_tied(updates);
    return updates;
  }

  std::vector<Batch> plan(std::vector<Update> &updates) {
    std::vector<Batch> batches;
    auto update = updates.begin();
    for (std::size_t group = 0; group < param_groups_.size(); ++group) {
      sgtula_theopoula_config config = config_for(options(group), group, steps_);
      MomentumFormat format = options(group).momentum_format();
      // A call has one device, one precision and one bias correction.
      std::map<std::tuple<at::DeviceType, at::DeviceIndex, bool, double>, std::size_t> numbers;
      for (; update != updates.end() && update->place.group == group; ++update) {
        if (!update->gradient.defined()) continue;
        update->stage(state_of(update->parameter), format);
        at::Device device = update->parameter.device();
        bool is_double = update->parameter.scalar_type() == at::kDouble;
        config.earlier_beta1_product = update->state.beta1_product();
        // A stream for each call, and the optimiser's step number, keep all random numbers apart.
        config.stream = batches.size();
        auto [entry, is_new] = numbers.try_emplace(
            {device.type(), device.index(), is_double, config.earlier_beta1_product},
            batches.size());
        if (is_new) batches.push_back({device, config, {}, {}});
        batches[entry->second].updates.push_back(&*update);
        batches[entry->second].tensors.push_back(update->described());
      }
    }
    return batches;
  }

  void run(const Batch &batch, std::uint64_t number) {
    if (batch.device.is_cuda()) {
      cuda_.step(batch, number);
    } else {
      std::size_t skipped = 0;
      detail::libtorch::check_call(
          sgtula_theopoula_step(context(), &batch.config, number, batch.tensors.data(),
                                batch.tensors.size(), &skipped),
          "group ", batch.updates.front()->place.group);
      skipped_ += skipped;
    }
    for (Update *update : batch.updates) {
      update->finish(batch.config.beta1);
      if (State *state = state_of(update->parameter)) {
        *state = std::move(update->state);
      } else {
        state_[update->parameter.unsafeGetTensorImpl()] = std::make_unique<State>(update->state);
      }
    }
  }

  const sgtula_context *context() {
    if (int threads = at::get_num_threads(); threads != threads_) {
      context_ = Context(static_cast<std::size_t>(threads));
      threads_ = threads;
    }
    return context_->get();
  }

  // The stored form. Raise its version with any change.
  template <class Archive>
  Stored transfer(Archive &to_or_from) const {
    detail::libtorch::Transfer archive(to_or_from);
    archive.agree("sgtula_version", "1");
    archive.agree("group_count", std::to_string(param_groups_.size()));
    Stored stored{archive.number("steps", steps_), ours(defaults()), {}, {}};
    stored.defaults.transfer(archive, "default_");
    for (std::size_t group = 0; group < param_groups_.size(); ++group) {
      std::string prefix = c10::str("group_", group, "_");
      stored.options.push_back(ours(param_groups_[group].options()));
      stored.options.back().transfer(archive, prefix);
      const std::vector<at::Tensor> &parameters = param_groups_[group].params();
      archive.agree(prefix + "parameter_count", std::to_string(parameters.size()));
      for (std::size_t index = 0; index < parameters.size(); ++index) {
        const at::Tensor &parameter = parameters[index];
        std::string name = c10::str(prefix, "parameter_", index);
        archive.agree(name, c10::str(parameter.scalar_type(), parameter.sizes()));
        State state = state_of(parameter) ? *state_of(parameter) : State();
        if (!archive.number(name + "_has_state", state.momentum().defined())) continue;
        state.step(archive.number(name + "_step", state.step()));
        state.beta1_product(archive.number(name + "_beta1_product", state.beta1_product()));
        state.momentum(archive.tensor(name + "_momentum", state.momentum()));
        bool is_blockwise = state.momentum().scalar_type() == at::kByte;
        state.scales(is_blockwise ? archive.tensor(name + "_scales", state.scales())
                                  : at::Tensor());
        detail::libtorch::check_state(state, parameter, {group, index});
        if (!archive.IS_READING) continue;
        // Now, so that the next step need not wait for the copies.
        state.momentum(state.momentum().to(parameter.device()));
        if (is_blockwise) state.scales(state.scales().to(parameter.device()));
        stored.state[parameter.unsafeGetTensorImpl()] = std::make_unique<State>(state);
      }
    }
    archive.finish();
    return stored;
  }

  std::uint64_t steps_ = 0, skipped_ = 0;
  int threads_ = 0;
  std::optional<Context> context_;
  detail::libtorch::CudaLists cuda_;
};

}  // namespace sgtula

#endif  // SGTULA_TORCH_HPP
