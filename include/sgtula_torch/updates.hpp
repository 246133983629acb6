// Part of sgtula_torch.hpp: checking parameters, and laying them out for the library.

#ifndef SGTULA_TORCH_UPDATES_HPP
#define SGTULA_TORCH_UPDATES_HPP

#include <ATen/MemoryOverlap.h>

#include <algorithm>
#include <cstdint>
#include <utility>
#include <vector>

#include "options.hpp"

namespace sgtula::detail::libtorch {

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

}  // namespace sgtula::detail::libtorch

#endif  // SGTULA_TORCH_UPDATES_HPP
