// Part of sgtula_torch.hpp: steps on CUDA tensors. It has not run on a GPU.

#ifndef SGTULA_TORCH_CUDA_LISTS_HPP
#define SGTULA_TORCH_CUDA_LISTS_HPP

#include <c10/core/impl/VirtualGuardImpl.h>

#include <cstdint>
#include <map>
#include <memory>
#include <utility>
#include <vector>

#include "updates.hpp"

namespace sgtula::detail::libtorch {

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

}  // namespace sgtula::detail::libtorch

#endif  // SGTULA_TORCH_CUDA_LISTS_HPP
