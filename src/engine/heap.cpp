#include "engine/heap.hpp"

#include <sys/mman.h>
#ifdef __GLIBC__
#include <malloc.h>
#endif

#include <algorithm>
#include <array>
#include <boost/intrusive/list.hpp>
#include <cstdint>
#include <new>
#include <utility>

#include "engine/spill_file.hpp"

namespace live_views::engine::heap {
namespace {

#ifdef __SANITIZE_ADDRESS__
constexpr bool kIsSanitized = true;
#else
constexpr bool kIsSanitized = false;
#endif

constexpr std::size_t kPage = 4096;
constexpr std::size_t kSlab = 64 << 10;
constexpr std::size_t kHugePage = 2 << 20;
constexpr std::size_t kLargestInSlab = 2048;

void* map_pages(std::size_t bytes, [[maybe_unused]] bool huge) {
  void* pages = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (pages == MAP_FAILED) throw std::bad_alloc();
#ifdef MADV_HUGEPAGE
  if (huge) madvise(pages, bytes, MADV_HUGEPAGE);
#endif
  return pages;
}

/// Decides which blocks go to the file.
class Budget {
 public:
  void set(std::size_t limit, int (*open_file)()) {
    limit_ = limit;
    open_file_ = open_file;
    if (file_ != nullptr) file_->trim();
  }

  /// A block in the file, or null if the caller may take that much memory.
  void* spill(std::size_t bytes, Pool pool) {
    const std::size_t limit = pool == Pool::state ? limit_ - limit_ / 4 : limit_;
    if (taken_ + taken_by_others() + bytes <= limit - 2 * spare_bytes()) return nullptr;
    if (file_ == nullptr) file_ = new SpillFile(open_file_());
    return file_->allocate(bytes);
  }

  /// Returns false if the block is not in the file.
  bool unspill(void* block, std::size_t bytes) noexcept {
    if (file_ == nullptr || !file_->holds(block)) return false;
    file_->release(block, bytes);
    return true;
  }

  void take(std::size_t bytes) {
    taken_ += bytes;
    if (shared_ != nullptr) *shared_ += bytes;
  }
  void give_back(std::size_t bytes) { take(-bytes); }

  void share(std::atomic<std::size_t>* shared) {
    if (shared_ != nullptr) *shared_ -= taken_;
    shared_ = shared;
    if (shared_ != nullptr) *shared_ += taken_;
  }
  std::size_t taken_by_others() const { return shared_ == nullptr ? 0 : *shared_ - taken_; }

  /// This much of large blocks is kept for reuse, and a quarter as much of empty slabs. Fresh pages
  /// would have to be zeroed again for each bulk change.
  std::size_t spare_bytes() const { return std::min<std::size_t>(64 << 20, limit_ / 16); }

 private:
  std::size_t limit_ = SIZE_MAX;
  std::size_t taken_ = 0;
  std::atomic<std::size_t>* shared_ = nullptr;
  int (*open_file_)() = nullptr;
  SpillFile* file_ = nullptr;
};

constinit Budget budget;

/// The head of an aligned stretch of blocks of one size.
struct Slab
    : boost::intrusive::list_base_hook<boost::intrusive::link_mode<boost::intrusive::normal_link>> {
  /// Each freed block holds the address of the next.
  void* freed = nullptr;
  std::uint32_t used_bytes = sizeof(Slab);
  std::uint32_t blocks = 0;

  bool is_full(std::size_t size) const { return freed == nullptr && used_bytes + size > kSlab; }
};
using SlabList = boost::intrusive::list<Slab>;

class SmallBlocks {
 public:
  void* allocate(std::size_t bytes) {
    const std::size_t size = rounded(bytes);
    SlabList& open = open_[size / sizeof(void*)];
    if (open.empty()) open.push_front(*new (empty_slab()) Slab());
    Slab& slab = open.front();
    void* block = slab.freed;
    if (block != nullptr) {
      slab.freed = *static_cast<void**>(block);
    } else {
      block = reinterpret_cast<char*>(&slab) + slab.used_bytes;
      slab.used_bytes += size;
    }
    ++slab.blocks;
    if (slab.is_full(size)) open.pop_front();
    return block;
  }

  void release(void* block, std::size_t bytes) noexcept {
    const std::size_t size = rounded(bytes);
    SlabList& open = open_[size / sizeof(void*)];
    Slab& slab = *reinterpret_cast<Slab*>(reinterpret_cast<std::uintptr_t>(block) & ~(kSlab - 1));
    if (slab.is_full(size)) open.push_front(slab);
    *static_cast<void**>(block) = std::exchange(slab.freed, block);
    if (--slab.blocks > 0) return;
    open.erase(open.iterator_to(slab));
    if (budget.unspill(&slab, kSlab)) return;
    budget.give_back(kSlab);
    if (spare_.size() * kSlab < budget.spare_bytes() / 4) return spare_.push_front(slab);
    madvise(reinterpret_cast<char*>(&slab) + kPage, kSlab - kPage, MADV_DONTNEED);
    returned_.push_front(slab);
  }

 private:
  /// Fewer sizes of the larger blocks leave fewer slabs partly filled.
  static std::size_t rounded(std::size_t bytes) {
    const std::size_t step = bytes <= 256 ? sizeof(void*) : 4 * sizeof(void*);
    return (std::max<std::size_t>(bytes, 1) + step - 1) & ~(step - 1);
  }

  void* empty_slab() {
    if (void* spilled = budget.spill(kSlab, Pool::state)) return spilled;
    void* slab = slab_in_memory();
    budget.take(kSlab);
    return slab;
  }

  void* slab_in_memory() {
    for (SlabList* list : {&spare_, &returned_}) {
      if (list->empty()) continue;
      Slab* slab = &list->front();
      list->pop_front();
      return slab;
    }
    if (next_ == end_) {
      // The first region has ordinary pages, so that a small dataflow stays small.
      const std::size_t bytes = (end_ == 0 ? 4 : 32) * kHugePage;
      const auto start = reinterpret_cast<std::uintptr_t>(map_pages(bytes + kHugePage, end_ != 0));
      next_ = (start + kHugePage - 1) & ~(kHugePage - 1);
      end_ = next_ + bytes;
    }
    return reinterpret_cast<void*>(std::exchange(next_, next_ + kSlab));
  }

  /// By size, the slabs that have room.
  std::array<SlabList, kLargestInSlab / sizeof(void*) + 1> open_;
  SlabList spare_;
  /// All but their first page has gone back to the system.
  SlabList returned_;
  std::uintptr_t next_ = 0;
  std::uintptr_t end_ = 0;
};

/// Batches of rows come and go with every step, so their buffers are kept for a while.
class LargeBlocks {
 public:
  void* allocate(std::size_t bytes) {
    const auto found = std::ranges::find(spare_, bytes, &Block::bytes);
    if (found == spare_.end()) return map_pages(bytes, bytes >= kHugePage);
    spare_bytes_ -= bytes;
    return std::exchange(*found, {}).start;
  }

  void release(void* start, std::size_t bytes) noexcept {
    if (bytes > budget.spare_bytes() / 2) return unmap({start, bytes});
    auto place = std::ranges::find(spare_, nullptr, &Block::start);
    while (place == spare_.end() || spare_bytes_ + bytes > budget.spare_bytes()) {
      evicted_ = (evicted_ + 1) % spare_.size();
      place = spare_.begin() + evicted_;
      spare_bytes_ -= place->bytes;
      unmap(std::exchange(*place, {}));
    }
    *place = {start, bytes};
    spare_bytes_ += bytes;
  }

  void unmap_spares() noexcept {
    for (Block& block : spare_) unmap(std::exchange(block, {}));
    spare_bytes_ = 0;
  }

 private:
  struct Block {
    void* start = nullptr;
    std::size_t bytes = 0;
  };

  static void unmap(Block block) noexcept {
    if (block.start != nullptr) munmap(block.start, block.bytes);
  }

  std::array<Block, 32> spare_;
  std::size_t spare_bytes_ = 0;
  std::size_t evicted_ = 0;
};

/// A mapping for each smaller block could exhaust the number that a process may have.
constexpr std::size_t kSmallestMapped = 1 << 20;

// Never destroyed, since other static objects may hold blocks.
SmallBlocks& small_blocks() {
  static auto* blocks = new SmallBlocks();
  return *blocks;
}
constinit LargeBlocks large_blocks;

}  // namespace

void spill_beyond(std::size_t bytes, int (*open_file)()) { budget.set(bytes, open_file); }

void share_budget(std::atomic<std::size_t>& taken) { budget.share(&taken); }

void leave_shared_budget() { budget.share(nullptr); }

std::size_t taken_by_others() { return budget.taken_by_others(); }

void return_free_memory() {
  large_blocks.unmap_spares();
#ifdef __GLIBC__
  malloc_trim(0);  // By itself, `free` gives back only the top of its heap.
#endif
}

void* allocate(std::size_t bytes, Pool pool) {
  if (!kIsSanitized && bytes <= kLargestInSlab) return small_blocks().allocate(bytes);
  if (void* spilled = budget.spill(bytes, pool)) return spilled;
  const bool is_mapped = !kIsSanitized && bytes >= kSmallestMapped;
  void* block = is_mapped ? large_blocks.allocate(bytes) : ::operator new(bytes);
  budget.take(bytes);
  return block;
}

void release(void* block, std::size_t bytes) noexcept {
  if (!kIsSanitized && bytes <= kLargestInSlab) return small_blocks().release(block, bytes);
  if (budget.unspill(block, bytes)) return;
  budget.give_back(bytes);
  if (!kIsSanitized && bytes >= kSmallestMapped) return large_blocks.release(block, bytes);
  ::operator delete(block);
}

}  // namespace live_views::engine::heap
