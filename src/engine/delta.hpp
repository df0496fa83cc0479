#pragma once

#include <array>

#include "engine/interrupts.hpp"
#include "engine/row.hpp"

namespace live_views::engine {

inline constexpr std::size_t kRowsPrepared = 32;

struct Change {
  Row row;
  Weight weight;
};

/// A batch of weighted rows in one buffer. Their order means nothing: a retraction may come before
/// its insertion, and a row may appear more than once. Appending invalidates earlier rows.
class Delta {
 public:
  class Iterator {
   public:
    explicit Iterator(const Word* position) : position_(position) {}
    Change operator*() const { return {Row(position_ + 1), static_cast<Weight>(*position_)}; }
    Iterator& operator++() {
      position_ += 1 + Row(position_ + 1).words().size();
      return *this;
    }
    bool operator==(const Iterator&) const = default;

   private:
    const Word* position_;
  };

  Delta() = default;
  Delta(const Delta& other) { append(other); }
  Delta(Delta&& other) noexcept { swap(other); }
  Delta& operator=(Delta other) noexcept {
    swap(other);
    return *this;
  }

  void append(Row row, Weight weight) {
    poll_interrupts();
    if (weight == 0) return;
    Word* words = extend(1 + row.words().size());
    words[0] = static_cast<Word>(weight);
    std::ranges::copy(row.words(), words + 1);
    ++size_;
  }

  void append(const Delta& other) {
    std::copy_n(other.buffer_.data(), other.used_, extend(other.used_));
    size_ += other.size_;
  }

  /// Appends a row in place: `fill` adds its values to the `RowWriter` that it is given.
  template <class Fill>
  void build(std::size_t columns, Weight weight, Fill fill) {
    poll_interrupts();
    if (weight == 0) return;
    RowWriter writer(buffer_, used_ + 1, columns);
    fill(writer);
    buffer_.data()[used_] = static_cast<Word>(weight);
    used_ += 1 + writer.finish().words().size();
    ++size_;
  }

  /// Sums the weights of identical rows, and drops those that cancel.
  void consolidate();
  /// Keeps a small buffer for the next batch and frees a large one.
  void clear();

  bool empty() const { return size_ == 0; }
  std::size_t size() const { return size_; }
  std::size_t bytes() const { return used_ * sizeof(Word); }
  Iterator begin() const { return Iterator(buffer_.data()); }
  Iterator end() const { return Iterator(buffer_.data() + used_); }

 private:
  Word* extend(std::size_t count) {
    Word* words = buffer_.reserve(used_ + count, used_);
    return words + std::exchange(used_, used_ + count);
  }
  void swap(Delta& other) noexcept {
    std::swap(buffer_, other.buffer_);
    std::swap(used_, other.used_);
    std::swap(size_, other.size_);
  }

  WordBuffer<Allocator<Word, Pool::scratch>> buffer_;
  std::size_t used_ = 0;
  std::size_t size_ = 0;
};

/// Nets the changes if any of them could cancel.
void consolidate_if_mixed(Delta& changes);

/// Visits each change, and shows its row to `prepare` a little earlier. That gets a few rows at a
/// time, so that their misses of the processor's cache can overlap.
template <class Prepare, class Visit>
void for_each_prepared(const Delta& changes, Prepare prepare, Visit visit) {
  std::array<Row, kRowsPrepared> rows;
  for (Delta::Iterator next = changes.begin(); next != changes.end();) {
    Delta::Iterator end = next;
    std::size_t count = 0;
    for (; count < rows.size() && end != changes.end(); ++end) rows[count++] = (*end).row;
    if (count > 1) prepare(std::span<const Row>(rows).first(count));
    for (; next != end; ++next) {
      poll_interrupts();
      visit(*next);
    }
  }
}

}  // namespace live_views::engine
