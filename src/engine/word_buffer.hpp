#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <utility>

namespace live_views::engine {

using Word = std::uint64_t;

/// Room for words, which unlike a vector's is not cleared before it is written. Its owner knows how
/// much is in use.
template <class Allocator>
class WordBuffer {
 public:
  WordBuffer() = default;
  WordBuffer(WordBuffer&& other) noexcept { swap(other); }
  WordBuffer& operator=(WordBuffer other) noexcept {
    swap(other);
    return *this;
  }
  ~WordBuffer() {
    if (words_ != nullptr) Allocator().deallocate(words_, capacity_);
  }

  /// Makes room for `count` words, keeping the first `kept`, and returns where they now are.
  Word* reserve(std::size_t count, std::size_t kept) {
    if (count > capacity_) [[unlikely]]
      grow(count, kept);
    return words_;
  }

  Word* data() const { return words_; }
  std::size_t capacity() const { return capacity_; }

 private:
  void swap(WordBuffer& other) noexcept {
    std::swap(words_, other.words_);
    std::swap(capacity_, other.capacity_);
  }

  /// Few different sizes let one buffer reuse another's memory.
  [[gnu::noinline]] void grow(std::size_t count, std::size_t kept) {
    WordBuffer larger;
    larger.capacity_ = std::bit_ceil(count);
    larger.words_ = Allocator().allocate(larger.capacity_);
    std::copy_n(words_, std::min(kept, capacity_), larger.words_);
    swap(larger);
  }

  Word* words_ = nullptr;
  std::size_t capacity_ = 0;
};

}  // namespace live_views::engine
