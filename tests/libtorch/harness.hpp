// Test cases, checks, and a plain double-precision SG-TheoPouLA to judge the adapter by.

#ifndef HARNESS_HPP
#define HARNESS_HPP

#include <torch/serialize.h>

#include <cmath>
#include <functional>
#include <sgtula_torch.hpp>
#include <sstream>

using at::Tensor;
using Tensors = std::vector<Tensor>;
using Options = sgtula::SGTheoPouLAOptions;
using sgtula::MomentumFormat, sgtula::SGTheoPouLA;

inline std::vector<std::pair<const char *, void (*)()>> all_tests;

#define TEST(name)                                                      \
  static void name();                                                   \
  static const auto name##_entry = all_tests.emplace_back(#name, name); \
  static void name()

#define EXPECT(...) expect(__VA_ARGS__, #__VA_ARGS__, __FILE__, __LINE__)

inline void expect(bool holds, const char *text, const char *file, int line) {
  if (!holds) throw std::logic_error(c10::str(file, ":", line, ": ", text));
}

inline void expect_refusal(const std::string &cause, const std::function<void()> &work) {
  std::string message = "no error";
  try {
    work();
  } catch (const c10::Error &error) {
    message = error.what_without_backtrace();
  }
  if (message.find(cause) == std::string::npos) {
    throw std::logic_error("expected \"" + cause + "\", but got: " + message);
  }
}

inline Tensor parameter(at::IntArrayRef shape, at::ScalarType type = at::kDouble) {
  return at::randn(shape, type).requires_grad_();
}

inline Tensor copy_of(const Tensor &tensor) { return tensor.detach().clone(); }

inline void give_gradients(const Tensors &parameters) {
  for (const Tensor &one : parameters) one.mutable_grad() = at::randn(one.sizes(), one.dtype());
}

inline torch::optim::OptimizerParamGroup group(Tensors parameters, const Options &options) {
  return {std::move(parameters), std::make_unique<Options>(options)};
}

inline sgtula::SGTheoPouLAParamState &state_of(SGTheoPouLA &optimizer, const Tensor &parameter) {
  auto &state = *optimizer.state().at(parameter.unsafeGetTensorImpl());
  return dynamic_cast<sgtula::SGTheoPouLAParamState &>(state);
}

inline std::string saved(const torch::optim::Optimizer &optimizer) {
  std::ostringstream stream;
  torch::save(optimizer, stream);
  return stream.str();
}

inline void restore(torch::optim::Optimizer &optimizer, const std::string &bytes) {
  torch::load(optimizer, bytes.data(), bytes.size());
}

// Covers the options, the step counts and the state.
inline std::int64_t checksum_of(const torch::optim::Optimizer &optimizer) {
  std::string bytes = saved(optimizer);
  torch::serialize::InputArchive archive;
  archive.load_from(bytes.data(), bytes.size());
  c10::IValue checksum;
  archive.read("checksum", checksum);
  return checksum.toInt();
}

// The paper's settings, which are not read from the code under test.
struct Settings {
  double lr = 0.01, beta1 = 0.82, eps = 1e-11, weight_decay = 0.1;
};

// Algorithm 1 on a copy of one parameter.
struct Reference {
  explicit Reference(const Tensor &start)
      : weights(copy_of(start).to(at::kDouble)), momentum(at::zeros_like(weights)) {}

  void step(const Tensor &gradient, Settings settings = {}) {
    auto [lr, beta1, eps, weight_decay] = settings;
    momentum = beta1 * momentum + (1 - beta1) * gradient.to(at::kDouble);
    beta1_product *= beta1;
    Tensor size = momentum.abs();
    Tensor tamed = (1 + std::sqrt(lr) / (eps + size)) * momentum / (1 + std::sqrt(lr) * size);
    weights = (1 - lr * weight_decay) * weights - lr / (1 - beta1_product) * tamed;
  }

  bool matches(const Tensor &found, double tolerance = 1e-13) const {
    return found.detach().to(at::kDouble).allclose(weights, 0, tolerance);
  }

  Tensor weights, momentum;
  double beta1_product = 1;
};

// Steps with new gradients, and checks each parameter against the reference.
inline void expect_algorithm_1(const Tensors &parameters) {
  SGTheoPouLA optimizer(parameters);
  std::vector<Reference> references(parameters.begin(), parameters.end());
  for (int step = 0; step < 3; ++step) {
    give_gradients(parameters);
    optimizer.step();
    for (std::size_t index = 0; index < parameters.size(); ++index) {
      references[index].step(parameters[index].grad());
      EXPECT(references[index].matches(parameters[index]));
    }
  }
}

#endif  // HARNESS_HPP
