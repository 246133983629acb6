// Trains a small network to tell three interleaved spirals apart, and tests it on new points.

#include <torch/nn/modules/linear.h>

#include <cstdio>
#include <numbers>
#include <sgtula_torch.hpp>

constexpr int ARMS = 3, WIDTH = 64, BATCH = 256, WARMUP = 40, STEPS = 500;

struct Network : torch::nn::Module {
  torch::Tensor forward(const torch::Tensor &points) {
    return last(middle(first(points).relu()).relu());
  }

  torch::nn::Linear first = register_module("first", torch::nn::Linear(2, WIDTH));
  torch::nn::Linear middle = register_module("middle", torch::nn::Linear(WIDTH, WIDTH));
  torch::nn::Linear last = register_module("last", torch::nn::Linear(WIDTH, ARMS));
};

// Points, and the arm that each is on.
std::pair<torch::Tensor, torch::Tensor> spirals(int count) {
  torch::Tensor arms = torch::randint(ARMS, {count}, torch::kLong);
  torch::Tensor radii = 0.2 + 1.8 * torch::rand(count);
  torch::Tensor angles = 2 * std::numbers::pi / ARMS * arms + 3 * radii + 0.2 * torch::randn(count);
  return {torch::stack({radii * angles.cos(), radii * angles.sin()}, 1), arms};
}

int main() {
  torch::manual_seed(1);
  Network network;

  // Biases get a group of their own, with no decay. They inherit the other options.
  std::vector<torch::Tensor> matrices, biases;
  for (const torch::Tensor &parameter : network.parameters()) {
    (parameter.dim() > 1 ? matrices : biases).push_back(parameter);
  }
  const double peak_rate = 0.04;
  sgtula::SGTheoPouLA optimizer(matrices,
                                sgtula::SGTheoPouLAOptions(peak_rate).eps_warmup_steps(WARMUP));
  auto undecayed = sgtula::SGTheoPouLAOptions().weight_decay(0);
  optimizer.add_param_group({biases, std::make_unique<sgtula::SGTheoPouLAOptions>(undecayed)});

  const sgtula_schedule schedule = sgtula_default_schedule(WARMUP, STEPS);
  while (optimizer.steps() < STEPS) {
    double factor;
    sgtula::check(sgtula_schedule_factor(&schedule, optimizer.steps(), &factor));
    for (auto &group : optimizer.param_groups()) group.options().set_lr(factor * peak_rate);

    auto [points, arms] = spirals(BATCH);
    torch::Tensor loss = torch::cross_entropy_loss(network.forward(points), arms);
    optimizer.zero_grad();
    loss.backward();
    if (optimizer.steps() % 100 == 0) {
      std::printf("step %3d: loss %.4f\n", static_cast<int>(optimizer.steps()),
                  loss.item<double>());
    }
    optimizer.step();
  }

  auto [points, arms] = spirals(4000);
  double accuracy = network.forward(points).argmax(1).eq(arms).mean(torch::kDouble).item<double>();
  std::printf("accuracy on new points: %.1f%%\n", 100 * accuracy);
  if (accuracy < 0.98 || optimizer.take_skipped() > 0) {
    std::fputs("the network did not learn, or a gradient was not finite\n", stderr);
    return 1;
  }
}
