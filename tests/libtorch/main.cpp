// Runs every test of sgtula_torch.hpp. They are one translation unit, since reading torch's headers
// takes most of the time.

#include <iostream>

#include "archives.hpp"
#include "mock_cuda.hpp"
#include "steps.hpp"

// A warning from torch would be repeated at each of a user's steps.
struct WarningsFail : c10::WarningHandler {
  void process(const c10::Warning &warning) override { throw std::logic_error(warning.msg()); }
};

int main() {
  WarningsFail handler;
  c10::WarningUtils::WarningHandlerGuard guard(&handler);
  at::set_num_threads(1);
  int failures = 0;
  for (auto [name, test] : all_tests) {
    torch::manual_seed(1);
    try {
      test();
    } catch (const std::exception &error) {
      ++failures;
      std::cout << "FAILED " << name << ": " << error.what() << '\n';
    }
  }
  std::cout << all_tests.size() - failures << " of " << all_tests.size() << " tests passed\n";
  return failures > 0;
}
