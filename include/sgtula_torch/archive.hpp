// Part of sgtula_torch.hpp: writing and reading checksummed archives.

#ifndef SGTULA_TORCH_ARCHIVE_HPP
#define SGTULA_TORCH_ARCHIVE_HPP

#include <torch/serialize/archive.h>

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <string>
#include <type_traits>

#include "updates.hpp"

namespace sgtula::detail::libtorch {

// Writes an archive or reads one, so that one description of the stored form serves both. Each
// call takes the value to write, and returns the one that is stored.
template <class Archive>
class Transfer {
 public:
  static constexpr bool IS_READING = std::is_same_v<Archive, torch::serialize::InputArchive>;

  explicit Transfer(Archive &archive) : archive_(archive) {}

  template <class Number>
  Number number(const std::string &key, Number given) {
    using Stored = std::conditional_t<std::is_floating_point_v<Number>, double, std::int64_t>;
    auto stored = value(key, static_cast<Stored>(given)).template to<Stored>();
    mix(&stored, sizeof stored);
    return static_cast<Number>(stored);
  }

  // Returns a copy in host memory, which later steps on either side leave alone.
  at::Tensor tensor(const std::string &key, const at::Tensor &given) {
    auto copy = [](const at::Tensor &from) {
      return from.to(at::kCPU, from.scalar_type(), /*non_blocking=*/false, /*copy=*/true);
    };
    at::Tensor stored = value(key, IS_READING ? at::Tensor() : copy(given)).toTensor();
    TORCH_CHECK(stored.defined() && stored.layout() == at::kStrided, DAMAGED, key, " is not dense");
    if (IS_READING) stored = copy(stored);
    std::int64_t format = format_of(stored);
    mix(&format, sizeof format);
    mix(stored.strides().data(), stored.strides().size() * sizeof(std::int64_t));
    mix(stored.const_data_ptr(), stored.nbytes());
    return stored;
  }

  // For what an archive must have in common with the optimiser that reads it.
  void agree(const std::string &key, const std::string &ours) {
    std::string stored = value(key, ours).toStringRef();
    TORCH_CHECK(stored == ours, "SGTheoPouLA: ", key, " is ", stored, " in the archive, but ", ours,
                " here");
  }

  // libtorch does not verify the checksums of its own zip files.
  void finish() {
    std::uint64_t ours = checksum_;
    TORCH_CHECK(number("checksum", ours) == ours, DAMAGED, "its checksum is wrong");
  }

 private:
  static constexpr const char *DAMAGED =
      "SGTheoPouLA: the archive is damaged, or is not this optimiser's: ";

  c10::IValue value(const std::string &key, const c10::IValue &given) {
    if constexpr (IS_READING) {
      c10::IValue stored;
      TORCH_CHECK(archive_.try_read(key, stored), DAMAGED, key, " is missing");
      TORCH_CHECK(stored.tagKind() == given.tagKind(), DAMAGED, key, " has the wrong type");
      return stored;
    } else {
      archive_.write(key, given);
      return given;
    }
  }

  // Each round is one-to-one, so no change to a single word goes unnoticed.
  void mix(const void *bytes, std::size_t size) {
    for (std::size_t done = 0; done < size; done += sizeof checksum_) {
      std::uint64_t word = 0;
      std::memcpy(&word, static_cast<const char *>(bytes) + done,
                  std::min(sizeof word, size - done));
      checksum_ = (checksum_ ^ word) * 0x9e3779b97f4a7c15;
      checksum_ ^= checksum_ >> 32;
    }
  }

  Archive &archive_;
  std::uint64_t checksum_ = 1;
};

}  // namespace sgtula::detail::libtorch

#endif  // SGTULA_TORCH_ARCHIVE_HPP
