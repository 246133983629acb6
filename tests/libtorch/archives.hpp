// torch::save and torch::load.

#include "harness.hpp"

static Tensors mixed_parameters() {
  return {parameter({300}, at::kBFloat16), parameter({5}), at::randn({20, 30}).t(),
          parameter({7}, at::kHalf),       parameter({0}), parameter({2})};
}

static SGTheoPouLA three_groups(const Tensors &all, const Options &defaults) {
  return SGTheoPouLA({{{all[0], all[1]}}, {{all[2]}}, {{all[3], all[4], all[5]}}}, defaults);
}

TEST(a_resumed_run_has_the_same_bits) {
  Tensors original = mixed_parameters(), resumed;
  Options options = Options(0.03).beta1(0.6).eps(1e-3).first_eps(0.5).eps_warmup_steps(9);
  options.weight_decay(0.2).gradient_scale(3).inverse_temperature(100).seed(~0ULL);
  SGTheoPouLA first = three_groups(original, options);
  first.options(1).momentum_format(MomentumFormat::Blockwise8).inverse_temperature(INFINITY);
  first.options(2).momentum_format(MomentumFormat::BFloat16).lr(0.1);
  for (int step = 0; step < 3; ++step) {
    first.zero_grad();
    give_gradients(Tensors(original.begin() + step, original.end() - 1));
    first.step();
  }

  for (const Tensor &one : original) resumed.push_back(copy_of(one));
  SGTheoPouLA second = three_groups(resumed, {});
  // State that the archive lacks must go.
  resumed.back().mutable_grad() = at::ones(2, at::kDouble);
  second.step();
  resumed.back().copy_(original.back().detach());
  const Options &held = second.options(2);
  restore(second, saved(first));
  EXPECT(second.steps() == 3 && state_of(second, resumed[1]).step() == 2);
  EXPECT(held.lr() == 0.1 && second.defaults().get_lr() == 0.03);

  for (int step = 0; step < 3; ++step) {
    give_gradients(original);
    for (std::size_t i = 0; i < resumed.size(); ++i) resumed[i].mutable_grad() = original[i].grad();
    first.step(), second.step();
    for (std::size_t i = 0; i < resumed.size(); ++i) EXPECT(resumed[i].equal(original[i]));
  }
}

TEST(an_archive_shares_no_memory_with_an_optimiser) {
  Tensor weights = parameter({4});
  give_gradients({weights});
  SGTheoPouLA optimizer({weights});
  optimizer.step();
  std::int64_t checksum = checksum_of(optimizer);
  torch::serialize::OutputArchive output;
  output << optimizer;
  optimizer.step();
  std::stringstream stream;
  output.save_to(stream);
  torch::serialize::InputArchive input;
  input.load_from(stream);
  for (int round = 0; round < 2; ++round) {
    input >> optimizer;
    EXPECT(checksum_of(optimizer) == checksum);
    optimizer.step();
  }
}

// The same archive, but with another value for the key, or without it.
static std::string edited(const std::string &bytes, const std::string &key,
                          const c10::IValue &replacement) {
  torch::serialize::InputArchive input;
  input.load_from(bytes.data(), bytes.size());
  torch::serialize::OutputArchive output;
  for (const std::string &name : input.keys()) {
    c10::IValue value = replacement;
    if (name != key) input.read(name, value);
    if (!value.isNone()) output.write(name, value);
  }
  std::ostringstream stream;
  output.save_to(stream);
  return stream.str();
}

TEST(a_bad_archive_is_refused_and_changes_nothing) {
  Tensors parameters = mixed_parameters();
  SGTheoPouLA optimizer = three_groups(parameters, {});
  optimizer.options(1).momentum_format(MomentumFormat::Blockwise8);
  give_gradients(parameters);
  optimizer.step();
  const std::string good = saved(optimizer);
  Tensor momentum = state_of(optimizer, parameters[0]).momentum().clone();
  optimizer.options(2).beta1(2);
  const std::string out_of_range = saved(optimizer);
  optimizer.options(2).beta1(0.5);
  optimizer.options(0).lr(0.5);
  optimizer.step();

  std::int64_t checksum = checksum_of(optimizer);
  auto refuse = [&](const std::string &cause, const std::string &bytes) {
    expect_refusal(cause, [&] { restore(optimizer, bytes); });
    EXPECT(checksum_of(optimizer) == checksum);
  };
  auto saved_with = [&](const Tensor &last) {
    Tensors others = parameters;
    others.back() = last;
    return saved(three_groups(others, {}));
  };
  refuse("group_count is 1 in the archive, but 3 here", saved(SGTheoPouLA(parameters)));
  refuse("group_2_parameter_2 is Double[1, 2] in the archive, but Double[2] here",
         saved_with(parameter({1, 2})));
  refuse("group_2_parameter_2 is Float[2]", saved_with(parameter({2}, at::kFloat)));
  refuse("group_1_parameter_count is 2", edited(good, "group_1_parameter_count", "2"));
  refuse("sgtula_version is 2 in the archive", edited(good, "sgtula_version", "2"));
  refuse("sgtula_version is missing", edited(good, "sgtula_version", {}));
  refuse("group_2_seed is missing", edited(good, "group_2_seed", {}));
  refuse("steps has the wrong type", edited(good, "steps", 0.5));
  refuse("checksum is wrong", edited(good, "group_0_lr", 0.02));
  refuse("have its shape", edited(good, "group_0_parameter_0_momentum", at::ones(299)));
  refuse("Float scale", edited(good, "group_1_parameter_0_scales", at::ones(2)));
  refuse("group 2: beta1", out_of_range);
  refuse("zip archive", good.substr(0, good.size() / 2));

  std::string flipped = good;
  auto start =
      good.find(static_cast<const char *>(momentum.const_data_ptr()), 0, momentum.nbytes());
  flipped.at(start) ^= 1;
  refuse("checksum is wrong", flipped);

  restore(optimizer, edited(good, "group_0_lr", 0.01));
  EXPECT(optimizer.steps() == 1 && optimizer.options().lr() == 0.01);
}

// The file was saved by release 0.1 after these two steps. Every later release must open it.
TEST(version_1_opens) {
  Tensors parameters = mixed_parameters();
  SGTheoPouLA stepped = three_groups(parameters, Options(0.03).beta1(0.5));
  stepped.options(1).momentum_format(MomentumFormat::Blockwise8);
  stepped.options(2).momentum_format(MomentumFormat::BFloat16);
  for (Tensor &one : parameters) one.mutable_grad() = at::ones_like(one);
  stepped.step(), stepped.step();

  SGTheoPouLA loaded = three_groups(parameters, {});
  torch::serialize::InputArchive archive;
  archive.load_from(VECTORS "/libtorch-1.pt");
  archive >> loaded;
  EXPECT(loaded.steps() == 2 && checksum_of(loaded) == checksum_of(stepped));
  EXPECT(state_of(loaded, parameters[1]).momentum().eq(0.75).all().item<bool>());
}
