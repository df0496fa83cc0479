#pragma once

#include <array>
#include <cstddef>
#include <vector>

namespace live_views::engine {

/// Memory that is a temporary file. The kernel keeps its busy pages in its cache, and writes the
/// others out when it needs room, so it never has to kill a process for them.
///
/// The file is sparse and mapped once. Blocks take disk space while they are in use.
class SpillFile {
 public:
  /// Takes over an empty file. Throws `std::system_error`.
  explicit SpillFile(int descriptor);
  SpillFile(const SpillFile&) = delete;
  SpillFile& operator=(const SpillFile&) = delete;
  ~SpillFile();

  /// Aligned to its size, rounded up to a power of two. Throws `MemoryLimitExceeded`.
  void* allocate(std::size_t bytes);
  void release(void* block, std::size_t bytes) noexcept;
  /// Gives back the disk space of released blocks, but for a few.
  void trim() noexcept;

  bool holds(const void* block) const { return block >= start_ && block < start_ + kAddresses; }

 private:
  static constexpr std::size_t kAddresses = std::size_t{1} << 41;

  /// Blocks of one power of two.
  struct Size {
    /// Those that still have their disk space come last.
    std::vector<char*> free;
    std::size_t kept = 0;
    std::size_t made = 0;
  };

  void claim_space(const char* block, std::size_t bytes) const;
  void give_up_space(const char* start, std::size_t bytes) const noexcept;

  int descriptor_;
  char* mapping_;
  char* start_;
  std::size_t used_addresses_ = 0;
  std::array<Size, 64> sizes_;
};

}  // namespace live_views::engine
