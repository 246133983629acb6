// What a step computes, and what it refuses.

#include <torch/optim/schedulers/step_lr.h>

#include <filesystem>

#include "harness.hpp"

TEST(the_defaults_follow_algorithm_1) { expect_algorithm_1({parameter({5, 7}), parameter({})}); }

TEST(a_group_is_one_call_on_the_parameters_own_memory) {
  Tensors parameters{parameter({300}, at::kFloat), parameter({41}, at::kFloat)};
  Tensor weights = at::cat(parameters).detach(), momentum = at::zeros_like(weights);
  const void *address = parameters[0].const_data_ptr();
  SGTheoPouLA optimizer(parameters, Options().inverse_temperature(10).seed(7).gradient_scale(0.5));
  sgtula_theopoula_config config = sgtula_theopoula_default_config();
  config.inverse_temperature = 10, config.seed = 7, config.gradient_scale = 0.5;
  for (std::uint64_t step = 0; step < 3; ++step) {
    give_gradients(parameters);
    optimizer.step();
    Tensor gradients = at::cat({parameters[0].grad(), parameters[1].grad()});
    sgtula::check(sgtula_theopoula_step_f32(&config, step, weights.data_ptr<float>(),
                                            gradients.data_ptr<float>(), momentum.data_ptr<float>(),
                                            341, nullptr));
    EXPECT(at::cat(parameters).equal(weights));
  }
  EXPECT(parameters[0].const_data_ptr() == address);
}

TEST(groups_keep_the_options_that_they_set_and_inherit_the_rest) {
  Tensor plain = parameter({9}), own = parameter({9}), late = parameter({9});
  // 0.01 is also the library's default, and must not be mistaken for an option that is not set.
  SGTheoPouLA optimizer({{{plain}}, group({own}, Options(0.01).weight_decay(0))},
                        Options(0.2).beta1(0.5));
  optimizer.add_param_group(group({late}, Options().eps(0.3)));
  give_gradients({plain, own, late});
  Reference references[]{Reference(plain), Reference(own), Reference(late)};
  optimizer.step();
  references[0].step(plain.grad(), {.lr = 0.2, .beta1 = 0.5});
  references[1].step(own.grad(), {.lr = 0.01, .beta1 = 0.5, .weight_decay = 0});
  references[2].step(late.grad(), {.lr = 0.2, .beta1 = 0.5, .eps = 0.3});
  EXPECT(references[0].matches(plain) && references[1].matches(own) && references[2].matches(late));
}

TEST(lr_eps_and_beta1_follow_their_schedules) {
  Tensor weights = parameter({20});
  Reference reference(weights);
  SGTheoPouLA optimizer({weights}, Options(0.08).eps(1e-4).first_eps(1).eps_warmup_steps(4));
  torch::optim::StepLR scheduler(optimizer, 2, 0.5);
  for (int step = 0; step < 7; ++step) {
    double lr = optimizer.options().get_lr(), beta1 = 0.5 + 0.05 * step;
    optimizer.options().beta1(beta1);
    give_gradients({weights});
    optimizer.step();
    scheduler.step();
    reference.step(weights.grad(), {lr, beta1, std::pow(0.1, std::min(step, 4))});
    EXPECT(reference.matches(weights));
  }
  EXPECT(optimizer.options().lr() == 0.01);
}

TEST(a_closure_has_autograd_and_its_loss_is_returned) {
  Tensor weights = parameter({6});
  Reference reference(weights);
  SGTheoPouLA optimizer({weights});
  at::NoGradGuard without_gradients;
  Tensor loss = optimizer.step([&] {
    Tensor value = weights.square().sum();
    value.backward();
    return value;
  });
  EXPECT(loss.equal(reference.weights.square().sum()));
  reference.step(2 * reference.weights);
  EXPECT(reference.matches(weights) && !optimizer.step().defined());
}

TEST(a_zero_gradient_steps_and_a_missing_one_does_not) {
  Tensor weights = parameter({6});
  Reference reference(weights);
  SGTheoPouLA optimizer({weights});
  give_gradients({weights});
  optimizer.step();
  reference.step(weights.grad());
  optimizer.zero_grad(/*set_to_none=*/false);
  optimizer.step();
  reference.step(at::zeros(6));
  EXPECT(reference.matches(weights));
  optimizer.zero_grad();
  optimizer.step();
  EXPECT(reference.matches(weights));
  EXPECT(optimizer.steps() == 3 && state_of(optimizer, weights).step() == 2);
}

TEST(each_parameter_has_its_own_bias_correction) {
  Tensors parameters{parameter({4}), parameter({4}), parameter({4})};
  std::vector<Reference> references(parameters.begin(), parameters.end());
  SGTheoPouLA optimizer(parameters);
  // Long enough for the corrections to vanish.
  for (int step = 1; step <= 120; ++step) {
    double beta1 = step % 5 * 0.05 + 0.2;
    optimizer.options().beta1(beta1);
    optimizer.zero_grad();
    for (int index = 0; index < 3; ++index) {
      if (step % (index + 1) != 0) continue;
      give_gradients({parameters[index]});
      references[index].step(parameters[index].grad(), {.beta1 = beta1});
    }
    optimizer.step();
  }
  for (int index = 0; index < 3; ++index) {
    EXPECT(references[index].matches(parameters[index]));
    EXPECT(state_of(optimizer, parameters[index]).step() == 120 / (index + 1));
    EXPECT(state_of(optimizer, parameters[index]).beta1_product() == 0);
  }
}

TEST(no_noise_is_shared) {
  const int length = 4000;
  Tensors parameters;
  for (auto type : {at::kFloat, at::kFloat, at::kDouble, at::kFloat, at::kFloat}) {
    parameters.push_back(at::zeros(length, type));
  }
  SGTheoPouLA optimizer(Tensors(parameters.begin(), parameters.end() - 1),
                        Options(0.5).inverse_temperature(1));
  optimizer.add_param_group({{parameters.back()}});
  Tensors draws;
  for (int step = 0; step < 3; ++step) {
    // The first joins late, which moves the others to another call.
    for (std::size_t index = step == 0; index < parameters.size(); ++index) {
      parameters[index].zero_().mutable_grad() = at::zeros_like(parameters[index]);
    }
    optimizer.step();
    for (const Tensor &one : parameters) {
      if (one.grad().defined()) draws.push_back(copy_of(one).to(at::kDouble));
    }
  }
  Tensor all = at::stack(draws);
  EXPECT((all.mm(all.t()) / length).allclose(at::eye(14, at::kDouble), 0, 0.1));
}

TEST(narrow_weights_move_on_average_and_share_no_rounding) {
  for (auto type : {at::kBFloat16, at::kHalf}) {
    Tensors parameters;
    for (int index = 0; index < 3; ++index) {
      parameters.push_back(at::ones(20000, type));
      parameters.back().mutable_grad() = at::ones(20000, type);
    }
    Reference reference(at::ones({}));
    SGTheoPouLA optimizer({parameters[0], parameters[1]}, 2e-4);
    optimizer.add_param_group({{parameters[2]}});
    optimizer.step();
    // The move is less than half of the last place.
    reference.step(at::ones({}), {.lr = 2e-4});
    for (int index = 0; index < 3; ++index) {
      EXPECT(reference.matches(parameters[index].mean(at::kDouble), 3e-5));
      EXPECT(!parameters[index].equal(parameters[(index + 1) % 3]));
    }
  }
}

TEST(all_types_mix_in_a_group_with_each_momentum_format) {
  struct Case {
    MomentumFormat format;
    at::ScalarType stored;
    double tolerance;
  };
  for (auto [format, stored, tolerance] : {Case{MomentumFormat::Full, at::kFloat, 0},
                                           Case{MomentumFormat::BFloat16, at::kBFloat16, 2e-3},
                                           Case{MomentumFormat::Blockwise8, at::kByte, 3e-2}}) {
    Tensors parameters;
    for (auto type : {at::kDouble, at::kFloat, at::kHalf, at::kBFloat16}) {
      parameters.push_back(at::rand(777, type));
    }
    const double rounding[]{1e-13, 1e-6, 2e-3, 2e-2};
    std::vector<Reference> references(parameters.begin(), parameters.end());
    SGTheoPouLA optimizer(parameters, Options(0.1).momentum_format(format));
    for (int step = 0; step < 3; ++step) {
      for (const Tensor &one : parameters) one.mutable_grad() = 1 + at::rand_like(one);
      optimizer.step();
      for (int index = 0; index < 4; ++index) {
        references[index].step(parameters[index].grad(), {.lr = 0.1});
        EXPECT(references[index].matches(parameters[index], rounding[index] + tolerance));
      }
    }
    EXPECT(state_of(optimizer, parameters[3]).momentum().scalar_type() == stored);
  }
}

TEST(any_layout_of_weights_goes_with_any_layout_of_gradients) {
  Tensor wide = at::randn({6, 4}, at::kDouble), untouched = wide.select(1, 1).clone();
  Tensor image = at::randn({2, 3, 4, 5}, at::kDouble).contiguous(at::MemoryFormat::ChannelsLast);
  expect_algorithm_1({image, at::randn({4, 3}, at::kDouble).t(), wide.select(1, 0),
                      wide.slice(1, 2), at::randn(9, at::kDouble).slice(0, 1), parameter({0, 3}),
                      at::randn(5, at::kDouble)._neg_view()});
  EXPECT(wide.select(1, 1).equal(untouched));
  EXPECT(image.is_contiguous(at::MemoryFormat::ChannelsLast));

  Tensor weights = parameter({3, 4});
  Reference reference(weights);
  SGTheoPouLA optimizer({weights});
  for (const Tensor &gradient :
       {at::randn({4, 3}).t(), at::randn(4).expand({3, 4}), at::randn({3, 8}).slice(1, 0, 8, 2),
        at::randn({3, 4})._neg_view(), at::_efficientzerotensor({3, 4})}) {
    weights.mutable_grad() = gradient;
    optimizer.step();
    reference.step(at::empty({3, 4}).copy_(gradient));
    EXPECT(reference.matches(weights));
  }
}

TEST(the_state_follows_a_change_of_layout_or_type) {
  for (auto format : {MomentumFormat::Full, MomentumFormat::Blockwise8}) {
    Tensor moved = parameter({30, 20}, at::kFloat), kept = copy_of(moved);
    SGTheoPouLA first({moved}, Options().momentum_format(format));
    SGTheoPouLA second({kept}, Options().momentum_format(format));
    for (int step = 0; step < 2; ++step) {
      moved.mutable_grad() = kept.mutable_grad() = at::randn({30, 20}, kept.dtype());
      first.step(), second.step();
      moved.set_data(moved.detach().t().contiguous().t().to(at::kDouble));
      kept.set_data(kept.to(at::kDouble));
    }
    EXPECT(moved.equal(kept));
    bool is_full = format == MomentumFormat::Full;
    EXPECT(state_of(first, moved).momentum().strides() == (is_full ? moved : kept).strides());
    EXPECT(state_of(first, moved).momentum().scalar_type() == (is_full ? at::kDouble : at::kByte));
  }
}

TEST(tied_weights_take_one_step_on_their_whole_gradient) {
  Tensor first = parameter({8}), second = parameter({8});
  second.set_data(first);
  Reference reference(first);
  SGTheoPouLA optimizer({first, second, first, second});
  for (const Tensors &used : {Tensors{second}, Tensors{first, second}, Tensors{first}}) {
    optimizer.zero_grad();
    give_gradients(used);
    Tensor sum = at::zeros(8, at::kDouble);
    for (const Tensor &one : used) sum += one.grad();
    auto version = second._version();
    optimizer.step();
    reference.step(sum);
    EXPECT(reference.matches(second) && second._version() > version);
  }
  EXPECT(optimizer.state().size() == 1);
}

TEST(lazy_clones_are_not_tied) {
  Tensor source = at::randn(8, at::kDouble);
  expect_algorithm_1({source, source._lazy_clone()});
}

TEST(autograd_notices_that_weights_have_changed) {
  Tensor weights = parameter({3}), loss = (weights * weights).sum();
  give_gradients({weights});
  SGTheoPouLA({weights}).step();
  expect_refusal("modified by an inplace operation", [&] { loss.backward(); });
}

TEST(gradients_that_are_not_finite_are_skipped_and_counted) {
  Tensors parameters{parameter({3}), parameter({3}, at::kFloat)};
  Tensor before = at::cat(parameters).detach();
  SGTheoPouLA optimizer(parameters);
  give_gradients(parameters);
  parameters[0].grad()[1] = NAN;
  parameters[1].grad()[2] = INFINITY;
  optimizer.step(), optimizer.step();
  EXPECT(optimizer.take_skipped() == 4 && optimizer.take_skipped() == 0);
  EXPECT(at::cat(parameters).eq(before).nonzero().flatten().equal(torch::tensor({1, 5})));
}

TEST(it_has_as_many_threads_as_torch_and_the_same_bits) {
  auto count_threads = [] {
    return std::distance(std::filesystem::directory_iterator("/proc/self/task"), {});
  };
  Tensor start = at::randn(1 << 20), gradient = at::randn(1 << 20);
  Tensors results;
  for (int threads : {3, 1}) {
    at::set_num_threads(threads);
    // The copy also starts torch's own threads.
    results.push_back(start.clone());
    results.back().mutable_grad() = gradient;
    SGTheoPouLA optimizer({results.back()}, Options().inverse_temperature(1));
    auto before = count_threads();
    optimizer.step();
    // Threads that were stopped earlier may still be leaving.
    EXPECT(threads == 1 ? count_threads() <= before : count_threads() == before + threads - 1);
  }
  EXPECT(results[0].equal(results[1]));
}

TEST(a_refused_step_changes_nothing) {
  auto refuse = [](const std::string &cause, const Tensors &parameters, Options options = {}) {
    Tensor sound = parameter({4}), before = copy_of(sound);
    give_gradients({sound});
    SGTheoPouLA optimizer({sound});
    optimizer.add_param_group({parameters});
    optimizer.options(1) = options;
    expect_refusal(cause, [&] { optimizer.step(); });
    EXPECT(sound.equal(before) && optimizer.steps() == 0 && optimizer.state().empty());
  };
  auto with = [](const Tensor &gradient, Tensor weights = at::ones(4)) {
    return weights.mutable_grad() = gradient, weights;
  };
  Tensor ones = at::ones(4), flat = at::ones(6), frozen;
  {
    c10::InferenceMode inference;
    frozen = at::ones(4);
  }
  refuse("gradient of parameter 0 of group 1 must be an ordinary", {with(ones.to_sparse())});
  refuse("parameter 0 of group 1 must be an ordinary", {with(ones, ones.to_sparse())});
  refuse("not ComplexFloat", {parameter({4}, at::kComplexFloat)});
  refuse("not Long", {with(ones, ones.to(at::kLong))});
  refuse("not meta", {ones.to(at::kMeta).requires_grad_()});
  refuse("must have its shape", {with(at::ones(3))});
  refuse("share memory", {with(ones, at::ones(1).expand(4))});
  refuse("inference tensor", {with(ones, frozen)});
  refuse("parameter 0 of group 1 overlaps parameter 1 of group 1",
         {with(ones, flat.slice(0, 2)), with(ones, flat.slice(0, 0, 4))});
  refuse("group 1: beta1 must be", {with(ones)}, Options().beta1(1));
  refuse("group 1: step_size must be", {with(ones)}, Options(NAN));
  refuse("first_threshold", {with(ones)}, Options().first_eps(0).eps_warmup_steps(3));
}

TEST(misuse_of_groups_and_state_is_refused) {
  Tensor weights = parameter({4});
  give_gradients({weights});
  expect_refusal("weight_decay", [&] { SGTheoPouLA({weights}, Options().weight_decay(-1)); });
  expect_refusal("parameter 0 of group 1 is also parameter 0 of group 0",
                 [&] { SGTheoPouLA({group({weights}, {}), group({weights}, {})}).step(); });
  SGTheoPouLA optimizer({weights});
  expect_refusal("must be SGTheoPouLAOptions", [&] {
    optimizer.add_param_group({{}, std::make_unique<torch::optim::OptimizerOptions>()});
  });
  EXPECT(optimizer.param_groups().size() == 1);
  optimizer.step();
  optimizer.options().momentum_format(MomentumFormat::Blockwise8);
  expect_refusal("cannot change to or from Blockwise8", [&] { optimizer.step(); });
  state_of(optimizer, weights).momentum(at::zeros(4, at::kByte));
  expect_refusal("needs a Float scale", [&] { optimizer.step(); });
  weights.set_data(at::randn(5, at::kDouble));
  give_gradients({weights});
  expect_refusal("have its shape", [&] { optimizer.step(); });
}
