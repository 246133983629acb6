// The adapter's CUDA path, on host memory that torch takes for a device's. The library's CUDA
// functions are replaced too, by ones that step on the CPU. It shows which calls the adapter makes,
// and nothing about a GPU.

#include <c10/core/impl/DeviceGuardImplInterface.h>
#include <torch/library.h>

#include "harness.hpp"

struct Mock {
  bool has_device = true;
  c10::StreamId stream = 0;
  std::uint32_t opened_device = 0;
  int live_lists = 0, waits = 0, rebinds = 0, steps = 0;
} static mock;

static void *current_handle() { return reinterpret_cast<void *>(mock.stream); }

struct MockGuard : c10::impl::NoOpDeviceGuardImpl<at::kCUDA> {
  c10::Stream getStream(at::Device device) const noexcept override {
    return c10::Stream(c10::Stream::UNSAFE, device, mock.stream);
  }
  void *getStreamNativeHandle(const c10::Stream stream) const override {
    return reinterpret_cast<void *>(stream.id());
  }
};

// The same memory, as if it were on another device.
static Tensor seen_on(at::Device device, const Tensor &tensor) {
  return at::for_blob(tensor.data_ptr(), tensor.sizes())
      .strides(tensor.strides())
      .deleter([tensor](void *) {})
      .options(tensor.options().device(device))
      .target_device(device)
      .make_tensor();
}

static const at::Device GPU(at::kCUDA, 1);

static Tensor mock_empty_strided(at::IntArrayRef sizes, at::IntArrayRef strides,
                                 std::optional<at::ScalarType> type, std::optional<at::Layout>,
                                 std::optional<at::Device> device, std::optional<bool>) {
  return seen_on(*device, at::empty_strided(sizes, strides, at::dtype(*type)));
}

static Tensor mock_empty(at::IntArrayRef sizes, std::optional<at::ScalarType> type,
                         std::optional<at::Layout>, std::optional<at::Device> device,
                         std::optional<bool>, std::optional<at::MemoryFormat>) {
  return seen_on(*device, at::empty(sizes, at::dtype(*type)));
}

static Tensor &mock_zero(Tensor &tensor) { return seen_on(at::kCPU, tensor).zero_(), tensor; }

static Tensor &mock_copy(Tensor &to, const Tensor &from, bool) {
  mock.waits += to.device() != from.device();
  return seen_on(at::kCPU, to).copy_(seen_on(at::kCPU, from)), to;
}

TORCH_LIBRARY_IMPL(aten, CUDA, library) {
  static MockGuard guard;
  c10::impl::registerDeviceGuard(at::kCUDA, &guard);
  library.impl("empty_strided", mock_empty_strided);
  library.impl("empty.memory_format", mock_empty);
  library.impl("zero_", mock_zero);
  library.impl("copy_", mock_copy);
}

struct sgtula_cuda {};

struct sgtula_cuda_list {
  std::vector<sgtula_tensor> tensors;
  std::uint64_t skipped;
};

sgtula_status sgtula_cuda_new(std::uint32_t device, sgtula_cuda **cuda) {
  if (!mock.has_device) return SGTULA_ERROR_DEVICE;
  mock.opened_device = device;
  return *cuda = new sgtula_cuda, SGTULA_OK;
}

void sgtula_cuda_free(sgtula_cuda *cuda) { delete cuda; }

sgtula_status sgtula_cuda_list_new(const sgtula_cuda *, sgtula_rule rule,
                                   const sgtula_tensor *tensors, std::size_t count, void *stream,
                                   sgtula_cuda_list **list) {
  EXPECT(rule == SGTULA_RULE_THEOPOULA && stream == current_handle());
  ++mock.live_lists, ++mock.waits;
  return *list = new sgtula_cuda_list{{tensors, tensors + count}, 0}, SGTULA_OK;
}

void sgtula_cuda_list_free(sgtula_cuda_list *list) { --mock.live_lists, delete list; }

sgtula_status sgtula_cuda_list_rebind(sgtula_cuda_list *list, const sgtula_tensor *tensors,
                                      std::size_t count, void *stream) {
  auto shape = [](const sgtula_tensor &one) {
    return std::tuple(one.length, one.weights.format, one.gradients.format, one.momentum.format);
  };
  std::vector<sgtula_tensor> given(tensors, tensors + count);
  EXPECT(stream == current_handle() && std::ranges::equal(given, list->tensors, {}, shape, shape));
  ++mock.rebinds;
  return list->tensors = given, SGTULA_OK;
}

sgtula_status sgtula_cuda_theopoula_step(sgtula_cuda_list *list,
                                         const sgtula_theopoula_config *config, std::uint64_t step,
                                         void *stream) {
  EXPECT(stream == current_handle());
  std::size_t skipped = 0;
  sgtula_status status = sgtula_theopoula_step(nullptr, config, step, list->tensors.data(),
                                               list->tensors.size(), &skipped);
  return ++mock.steps, list->skipped += skipped, status;
}

sgtula_status sgtula_cuda_list_take_counts(sgtula_cuda_list *list, void *stream,
                                           std::uint64_t *coordinates, std::uint64_t *) {
  EXPECT(stream == current_handle());
  return ++mock.waits, *coordinates = std::exchange(list->skipped, 0), SGTULA_OK;
}

TEST(mock_cuda_steps_use_the_current_stream_and_wait_only_at_first) {
  mock = {};
  Tensors host{at::randn({30, 20}).t(), at::randn(9, at::kBFloat16), at::randn(9, at::kDouble)};
  Tensors device;
  for (const Tensor &one : host) device.push_back(one.to(GPU));
  Options options = Options().inverse_temperature(9).momentum_format(MomentumFormat::Blockwise8);
  SGTheoPouLA on_host(host, options), on_device(device, options);
  for (int step = 0; step < 4; ++step) {
    mock.stream = 100 + step;
    give_gradients(host);
    host[2].grad()[0] = NAN;
    for (int index = 0; index < 3; ++index) {
      // Each is made while the last still lives, so it has another address.
      device[index].mutable_grad() = host[index].grad().to(GPU);
    }
    if (step == 3) restore(on_device, saved(on_device));
    mock.waits = mock.steps = 0;
    on_host.step(), on_device.step();
    EXPECT(mock.waits == (step == 0 ? 2 : 0) && mock.steps == 2);
    for (int index = 0; index < 3; ++index) EXPECT(device[index].cpu().equal(host[index]));
  }
  EXPECT(mock.opened_device == 1 && on_device.take_skipped() == 4);
  EXPECT(checksum_of(on_device) == checksum_of(on_host));
}

TEST(mock_cuda_lists_are_reused_and_bounded) {
  mock = {};
  {
    Tensors parameters;
    for (int length = 1; length <= 100; ++length) parameters.push_back(at::ones(length).to(GPU));
    SGTheoPouLA optimizer(parameters);
    for (const Tensor &one : parameters) {
      optimizer.zero_grad();
      one.mutable_grad() = at::full(one.sizes(), NAN).to(GPU);
      optimizer.step(), optimizer.step();
    }
    EXPECT(mock.rebinds == 0 && mock.live_lists < 70);
    EXPECT(optimizer.take_skipped() == 2 * 5050);
  }
  EXPECT(mock.live_lists == 0);
}

TEST(mock_cuda_without_a_device_changes_nothing) {
  mock = {.has_device = false};
  Tensor host = at::ones(3), device = host.to(GPU);
  host.mutable_grad() = at::ones(3), device.mutable_grad() = host.to(GPU);
  SGTheoPouLA optimizer({host, device});
  expect_refusal("cuda:1", [&] { optimizer.step(); });
  EXPECT(host.equal(at::ones(3)) && optimizer.steps() == 0 && optimizer.state().empty());
}
