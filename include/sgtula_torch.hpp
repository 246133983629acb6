// SG-TheoPouLA as a torch::optim::Optimizer. docs/libtorch.md is its manual.

#ifndef SGTULA_TORCH_HPP
#define SGTULA_TORCH_HPP

#include <ATen/Parallel.h>
#include <torch/optim/optimizer.h>

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "sgtula.hpp"
#include "sgtula_torch/archive.hpp"
#include "sgtula_torch/cuda_lists.hpp"
#include "sgtula_torch/options.hpp"
#include "sgtula_torch/updates.hpp"

namespace sgtula {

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
