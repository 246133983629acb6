// Times step() against torch::optim::AdamW's. Run it with `tests/libtorch/run PREFIX bench`.

#include <torch/optim/adamw.h>

#include <chrono>
#include <cstdio>
#include <sgtula_torch.hpp>

using Clock = std::chrono::steady_clock;

struct Workload {
  const char *name;
  std::vector<std::vector<std::int64_t>> shapes;
};

// The matrices of a transformer on bytes, of depth 2 and width 128.
Workload small_model() {
  Workload model{"Small model, 0.46 M parameters", {{256, 128}, {256, 128}}};
  for (int layer = 0; layer < 2; ++layer) {
    model.shapes.insert(model.shapes.end(), {{384, 128}, {128, 128}, {512, 128}, {128, 512}});
  }
  return model;
}

template <class Optimizer>
struct Contender {
  explicit Contender(const Workload &workload) : optimizer(parameters(workload)) {}

  static std::vector<at::Tensor> parameters(const Workload &workload) {
    std::vector<at::Tensor> made;
    for (const auto &shape : workload.shapes) {
      made.push_back(at::randn(shape).requires_grad_());
      made.back().mutable_grad() = at::randn(shape);
    }
    return made;
  }

  void time_step() {
    // As backward does, this writes the gradients and leaves torch's threads spinning.
    for (const at::Tensor &one : optimizer.param_groups()[0].params()) one.grad().neg_();
    Clock::time_point start = Clock::now();
    optimizer.step();
    times.push_back(std::chrono::duration<double, std::micro>(Clock::now() - start).count());
  }

  double median() {
    std::ranges::sort(times);
    return times[times.size() / 2];
  }

  Optimizer optimizer;
  std::vector<double> times;
};

int main() {
  const Workload workloads[]{small_model(),
                             {"500 tensors of 1024", {500, std::vector<std::int64_t>{1024}}},
                             {"One tensor of 64 Mi", {{64 << 20}}}};
  std::puts("| Work | Threads | AdamW, µs | SG-TheoPouLA, µs | Ratio |\n|---|---|---|---|---|");
  std::vector<int> thread_counts{1};
  if (at::get_num_threads() > 1) thread_counts.push_back(at::get_num_threads());
  for (const Workload &workload : workloads) {
    for (int threads : thread_counts) {
      at::set_num_threads(threads);
      Contender<torch::optim::AdamW> theirs(workload);
      Contender<sgtula::SGTheoPouLA> ours(workload);
      // In turns, so that a change in the machine's load falls on both.
      Clock::time_point end = Clock::now() + std::chrono::seconds(2);
      while (Clock::now() < end || ours.times.size() < 11) theirs.time_step(), ours.time_step();
      std::printf("| %s | %d | %.0f | %.0f | %.1f |\n", workload.name, threads, theirs.median(),
                  ours.median(), theirs.median() / ours.median());
    }
  }
}
