#include "engine/spill_file.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <span>
#include <system_error>

#include "engine/memory.hpp"

namespace live_views::engine {
namespace {

/// Blocks are aligned to their size up to this.
constexpr std::size_t kMostAlignment = 1 << 20;
/// Of each size, free blocks up to this total keep their space, which saves system calls.
constexpr std::size_t kKeptBytes = 4 << 20;
/// The server needs the rest of the disk, and stops if its WAL finds none.
constexpr std::size_t kDiskReserve = std::size_t{1} << 30;

std::size_t align_up(std::size_t number, std::size_t alignment) {
  return (number + alignment - 1) & ~(alignment - 1);
}

/// Large blocks claim only the space that they need, and are never kept.
std::size_t space_for(std::size_t bytes) {
  return bytes > kKeptBytes ? bytes : std::bit_ceil(bytes);
}

}  // namespace

SpillFile::SpillFile(int descriptor)
    : descriptor_(descriptor),
      mapping_(static_cast<char*>(mmap(nullptr, kAddresses + kMostAlignment, PROT_READ | PROT_WRITE,
                                       MAP_SHARED | MAP_NORESERVE, descriptor, 0))),
      start_(mapping_ + -reinterpret_cast<std::uintptr_t>(mapping_) % kMostAlignment) {
  if (mapping_ == MAP_FAILED) {
    const int error = errno;
    close(descriptor);
    throw std::system_error(error, std::generic_category(), "could not map a temporary file");
  }
  madvise(mapping_, kAddresses, MADV_RANDOM);
  madvise(mapping_, kAddresses, MADV_DONTDUMP);
}

SpillFile::~SpillFile() {
  munmap(mapping_, kAddresses + kMostAlignment);
  close(descriptor_);
}

void* SpillFile::allocate(std::size_t bytes) {
  const std::size_t addresses = std::bit_ceil(bytes);
  Size& size = sizes_[std::countr_zero(addresses)];
  if (size.free.empty()) {
    const std::size_t offset = align_up(used_addresses_, std::min(addresses, kMostAlignment));
    if (offset + addresses > kAddresses) throw MemoryLimitExceeded();
    // With room for every block of this size, releasing one cannot fail.
    size.free.reserve(std::bit_ceil(++size.made));
    size.free.push_back(start_ + offset);
    used_addresses_ = offset + addresses;
  }
  char* block = size.free.back();
  if (size.kept > 0) {
    --size.kept;
  } else {
    claim_space(block, space_for(bytes));
  }
  size.free.pop_back();
  return block;
}

/// Writing to a page that has no space would end the process.
void SpillFile::claim_space(const char* block, std::size_t bytes) const {
  struct statvfs disk {};
  if (fstatvfs(descriptor_, &disk) != 0 || disk.f_bavail * disk.f_frsize < kDiskReserve + bytes ||
      posix_fallocate(descriptor_, block - mapping_, static_cast<off_t>(bytes)) != 0) {
    throw MemoryLimitExceeded("the disk has no room for more operator state");
  }
}

void SpillFile::release(void* block, std::size_t bytes) noexcept {
  const std::size_t addresses = std::bit_ceil(bytes);
  Size& size = sizes_[std::countr_zero(addresses)];
  size.free.push_back(static_cast<char*>(block));
  if (addresses > kKeptBytes) return give_up_space(size.free.back(), addresses);
  ++size.kept;
}

void SpillFile::give_up_space(const char* start, std::size_t bytes) const noexcept {
  fallocate(descriptor_, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, start - mapping_,
            static_cast<off_t>(bytes));
}

/// A call can wait for the disk, so neighbours share one.
void SpillFile::trim() noexcept {
  for (std::size_t power = 0; kKeptBytes >> power > 0; ++power) {
    Size& size = sizes_[power];
    const std::size_t bytes = std::size_t{1} << power;
    if (size.kept * bytes <= kKeptBytes) continue;
    const std::span spare =
        std::span(size.free).last(size.kept).first(size.kept - kKeptBytes / bytes);
    std::ranges::sort(spare);
    for (std::size_t first = 0, next = 1; first < spare.size(); ++next) {
      if (next < spare.size() && spare[next] == spare[next - 1] + bytes) continue;
      give_up_space(spare[first], (next - first) * bytes);
      first = next;
    }
    size.kept -= spare.size();
  }
}

}  // namespace live_views::engine
