// sgtula for C++17: owners for the handles of sgtula.h, and exceptions for its errors.

#ifndef SGTULA_HPP
#define SGTULA_HPP

#include <cstddef>
#include <cstdint>
#include <exception>
#include <functional>
#include <memory>
#include <mutex>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

#include "sgtula.h"

namespace sgtula {

// A failed call. what() names the cause.
class Error : public std::runtime_error {
 public:
  Error(sgtula_status status, const std::string &message)
      : std::runtime_error(message), status_(status) {}

  sgtula_status status() const noexcept { return status_; }

 private:
  sgtula_status status_;
};

// Throws unless the call that has just returned `status` succeeded.
inline void check(sgtula_status status) {
  if (status != SGTULA_OK) throw Error(status, sgtula_last_error());
}

// The format of an element type. Specialise it for your 16-bit types.
template <class Element>
struct Format;
template <>
struct Format<float> : std::integral_constant<sgtula_format, SGTULA_FORMAT_F32> {};
template <>
struct Format<double> : std::integral_constant<sgtula_format, SGTULA_FORMAT_F64> {};

// Describes weights and their gradients, for Optimizer::add.
template <class Weight, class Gradient>
sgtula_tensor tensor(Weight *weights, const Gradient *gradients, std::size_t length) {
  sgtula_tensor described{};
  described.length = length;
  described.weights = {weights, Format<Weight>::value};
  described.gradients = {gradients, Format<Gradient>::value};
  return described;
}

namespace detail {

struct Free {
  void operator()(sgtula_context *context) const { sgtula_context_free(context); }
  void operator()(sgtula_optimizer *optimizer) const { sgtula_optimizer_free(optimizer); }
  void operator()(sgtula_sampler *sampler) const { sgtula_sampler_free(sampler); }
};

template <class Handle>
using Owner = std::unique_ptr<Handle, Free>;

// Calls a C function whose last argument is its result.
template <class Result, class Function, class... Arguments>
Result result_of(Function function, Arguments... arguments) {
  Result result{};
  check(function(arguments..., &result));
  return result;
}

// Carries the first exception of any callback, on any thread, around the C call.
class Relay {
 public:
  // Returns what a C callback should: 0 if `work` returns true, and otherwise 1.
  template <class Work>
  int guard(Work work) noexcept {
    try {
      return work() ? 0 : 1;
    } catch (...) {
      std::lock_guard<std::mutex> lock(mutex_);
      if (!thrown_) thrown_ = std::current_exception();
      return 1;
    }
  }

  void rethrow() {
    std::lock_guard<std::mutex> lock(mutex_);
    if (thrown_) std::rethrow_exception(std::exchange(thrown_, nullptr));
  }

 private:
  std::mutex mutex_;
  std::exception_ptr thrown_;
};

}  // namespace detail

// Threads for the steps: by default, one for each core.
class Context {
 public:
  explicit Context(std::size_t threads = 0)
      : handle_(detail::result_of<sgtula_context *>(sgtula_context_new, threads)) {}

  const sgtula_context *get() const noexcept { return handle_.get(); }

 private:
  detail::Owner<sgtula_context> handle_;
};

// Steps groups of your tensors, and owns their state. The tensors must outlive it.
class Optimizer {
 public:
  explicit Optimizer(std::size_t threads = 0)
      : context_(threads), handle_(detail::result_of<sgtula_optimizer *>(sgtula_optimizer_new)) {}

  // Adds a group, and returns its number. Set a tensor's momentum.format for a narrow state.
  std::size_t add(const sgtula_theopoula_config &config,
                  const std::vector<sgtula_tensor> &tensors) {
    check(sgtula_optimizer_add_theopoula(get(), &config, tensors.data(), tensors.size()));
    return groups_++;
  }
  std::size_t add(const sgtula_adamw_config &config, const std::vector<sgtula_tensor> &tensors) {
    check(sgtula_optimizer_add_adamw(get(), &config, tensors.data(), tensors.size()));
    return groups_++;
  }

  // A copy of a group's settings.
  sgtula_theopoula_config theopoula(std::size_t group) const {
    return detail::result_of<sgtula_theopoula_config>(sgtula_optimizer_get_theopoula, get(), group);
  }
  sgtula_adamw_config adamw(std::size_t group) const {
    return detail::result_of<sgtula_adamw_config>(sgtula_optimizer_get_adamw, get(), group);
  }

  void set(std::size_t group, const sgtula_theopoula_config &config) {
    check(sgtula_optimizer_set_theopoula(get(), group, &config));
  }
  void set(std::size_t group, const sgtula_adamw_config &config) {
    check(sgtula_optimizer_set_adamw(get(), group, &config));
  }

  // Returns how many coordinates were skipped, because their gradients were not finite.
  std::size_t step() {
    return detail::result_of<std::size_t>(sgtula_optimizer_step, get(), context_.get());
  }

  // The steps taken, which is the number of the next.
  std::uint64_t steps() const {
    return detail::result_of<std::uint64_t>(sgtula_optimizer_steps, get());
  }

  // The state, settings, step counts and any master weights. The weights are yours to save.
  std::vector<std::uint8_t> save() const {
    struct Sink {
      std::vector<std::uint8_t> bytes;
      detail::Relay relay;
    } sink;
    auto write = [](void *userdata, const void *piece, std::size_t size) {
      auto &to = *static_cast<Sink *>(userdata);
      auto *first = static_cast<const std::uint8_t *>(piece);
      return to.relay.guard(
          [&] { return to.bytes.insert(to.bytes.end(), first, first + size), true; });
    };
    sgtula_status status = sgtula_optimizer_save(get(), write, &sink);
    sink.relay.rethrow();
    check(status);
    return std::move(sink.bytes);
  }

  // Add the same groups first. If it throws, nothing has changed.
  void restore(const std::vector<std::uint8_t> &bytes) {
    check(sgtula_optimizer_restore(get(), bytes.data(), bytes.size()));
  }

  void save_file(const std::string &path) const {
    check(sgtula_optimizer_save_file(get(), path.c_str()));
  }
  void restore_file(const std::string &path) {
    check(sgtula_optimizer_restore_file(get(), path.c_str()));
  }

  sgtula_optimizer *get() const noexcept { return handle_.get(); }

 private:
  Context context_;
  detail::Owner<sgtula_optimizer> handle_;
  std::size_t groups_ = 0;
};

// The function u of a target exp(-beta u). Exceptions from it reach whoever called the sampler.
struct Potential {
  // Returns u at the position, and writes all of a subgradient there.
  using Function = std::function<double(const double *position, double *subgradient)>;

  Potential(std::size_t coordinates, Function function)
      : dimension(coordinates), evaluate(std::move(function)) {}

  std::size_t dimension;
  Function evaluate;
  // Each is empty, or has a bound for every coordinate.
  std::vector<double> lower, upper;
  sgtula_oracle oracle = SGTULA_ORACLE_EXACT;
  // As sgtula_batch_callback.
  std::function<void(std::uint64_t seed, std::uint64_t stream, std::uint64_t step)> select_batch;
};

// Is given the share of the work that is done, and returns whether to go on.
using Progress = std::function<bool(double done)>;

namespace detail {

// A potential and a progress function as C callbacks, whose userdata is this.
struct Callbacks {
  explicit Callbacks(Potential given) : potential(std::move(given)) {}

  sgtula_potential described() {
    sgtula_potential out{};
    out.dimension = potential.dimension;
    out.oracle = potential.oracle;
    out.lower = bounds(potential.lower);
    out.upper = bounds(potential.upper);
    out.userdata = this;
    out.evaluate = [](void *userdata, const double *x, std::size_t, double *value, double *h) {
      auto &self = *static_cast<Callbacks *>(userdata);
      if (std::exchange(batch_failed, false)) return 1;
      return self.relay.guard([&] { return *value = self.potential.evaluate(x, h), true; });
    };
    if (!potential.select_batch) return out;
    out.select_batch = [](void *userdata, std::uint64_t seed, std::uint64_t stream,
                          std::uint64_t step) {
      auto &self = *static_cast<Callbacks *>(userdata);
      batch_failed =
          self.relay.guard([&] { return self.potential.select_batch(seed, stream, step), true; });
    };
    return out;
  }

  const double *bounds(const std::vector<double> &values) const {
    if (values.empty()) return nullptr;
    if (values.size() == potential.dimension) return values.data();
    throw Error(SGTULA_ERROR_INVALID, "bounds must be empty, or one for each coordinate");
  }

  Potential potential;
  Relay relay;
  // The batch callback cannot stop a run, so the evaluation that follows it on its thread does.
  static inline thread_local bool batch_failed = false;
};

struct Watcher {
  static int report(void *userdata, double done) {
    auto &self = *static_cast<Watcher *>(userdata);
    return self.relay.guard([&] { return !self.progress || self.progress(done); });
  }

  const Progress &progress;
  Relay &relay;
};

}  // namespace detail

// What a run of the sampler found.
struct [[nodiscard]] Run {
  // Why not to trust the draws, and what to do. It is empty if the run has converged.
  std::string problems;
  sgtula_summary summary;
  // One for each coordinate.
  std::vector<sgtula_statistics> statistics;

  bool converged() const noexcept { return problems.empty(); }
};

// Self-tuning chains on one potential.
class Sampler {
 public:
  // With a directory, the draws stream to it and the run can be resumed.
  explicit Sampler(Potential potential,
                   const sgtula_sampler_config &config = sgtula_sampler_default_config(),
                   const char *directory = nullptr)
      : Sampler(sgtula_sampler_new, std::move(potential), config, directory) {}

  static Sampler resume(Potential potential, const sgtula_sampler_config &config,
                        const char *directory) {
    return Sampler(sgtula_sampler_resume, std::move(potential), config, directory);
  }

  // If `progress` stops it, this throws SGTULA_ERROR_CALLBACK, and can be called again.
  Run run(const Progress &progress = {}) {
    detail::Watcher watcher{progress, callbacks().relay};
    sgtula_status status = sgtula_sampler_run(get(), detail::Watcher::report, &watcher);
    watcher.relay.rethrow();
    Run run{};
    if (status == SGTULA_ERROR_NOT_CONVERGED) {
      run.problems = sgtula_last_error();
    } else {
      check(status);
    }
    run.summary = detail::result_of<sgtula_summary>(sgtula_sampler_summary, get());
    run.statistics.resize(callbacks().potential.dimension);
    check(sgtula_sampler_statistics(get(), run.statistics.data(), run.statistics.size()));
    return run;
  }

  // Makes the next run go on until each chain has this many draws.
  void extend(std::uint64_t draws) { check(sgtula_sampler_extend(get(), draws)); }

  // The draws so far, as [chain][draw][coordinate].
  std::vector<double> draws() const {
    auto count = detail::result_of<std::size_t>(sgtula_sampler_draw_count, get());
    std::vector<double> values(chains_ * count * callbacks().potential.dimension);
    check(sgtula_sampler_draws(get(), values.data(), values.size()));
    return values;
  }

  sgtula_sampler *get() const noexcept { return handle_.get(); }

 private:
  Sampler(decltype(sgtula_sampler_new) *open, Potential potential,
          const sgtula_sampler_config &config, const char *directory)
      : callbacks_(std::make_unique<detail::Callbacks>(std::move(potential))),
        chains_(config.chains) {
    sgtula_potential described = callbacks_->described();
    sgtula_sampler *handle = nullptr;
    sgtula_status status = open(&described, &config, directory, &handle);
    handle_.reset(handle);
    callbacks_->relay.rethrow();
    check(status);
  }

  detail::Callbacks &callbacks() const {
    if (!callbacks_) throw Error(SGTULA_ERROR_NULL, "the sampler has been moved from");
    return *callbacks_;
  }

  std::unique_ptr<detail::Callbacks> callbacks_;
  detail::Owner<sgtula_sampler> handle_;
  std::size_t chains_;
};

struct Minimum {
  std::vector<double> position;
  double value;
};

// Looks for the potential's lowest point. If `progress` stops it, that is the best so far.
inline Minimum minimize(Potential potential,
                        const sgtula_minimize_config &config = sgtula_minimize_default_config(),
                        const Progress &progress = {}) {
  Minimum minimum{std::vector<double>(potential.dimension), 0};
  detail::Callbacks callbacks(std::move(potential));
  detail::Watcher watcher{progress, callbacks.relay};
  sgtula_potential described = callbacks.described();
  sgtula_status status = sgtula_minimize(&described, &config, detail::Watcher::report, &watcher,
                                         minimum.position.data(), &minimum.value);
  callbacks.relay.rethrow();
  check(status);
  return minimum;
}

}  // namespace sgtula

#endif  // SGTULA_HPP
