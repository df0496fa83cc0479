#pragma once

#include <bit>
#include <vector>

#include "engine/interrupts.hpp"
#include "engine/row.hpp"

namespace live_views::engine {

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

  void append(Row row, Weight weight) {
    poll_interrupts();
    if (weight == 0) return;
    reserve(1 + row.words().size());
    words_.push_back(static_cast<Word>(weight));
    words_.insert(words_.end(), row.words().begin(), row.words().end());
    ++size_;
  }

  void append(const Delta& other) {
    reserve(other.words_.size());
    words_.insert(words_.end(), other.words_.begin(), other.words_.end());
    size_ += other.size_;
  }

  /// Sums the weights of identical rows, and drops those that cancel.
  void consolidate();
  /// Keeps a small buffer for the next batch and frees a large one.
  void clear();

  bool empty() const { return size_ == 0; }
  std::size_t size() const { return size_; }
  std::size_t bytes() const { return words_.size() * sizeof(Word); }
  Iterator begin() const { return Iterator(words_.data()); }
  Iterator end() const { return Iterator(words_.data() + words_.size()); }

 private:
  /// Few different sizes let one batch reuse another's buffer.
  void reserve(std::size_t more) {
    if (words_.size() + more > words_.capacity())
      words_.reserve(std::bit_ceil(words_.size() + more));
  }

  std::vector<Word, Allocator<Word, Pool::scratch>> words_;
  std::size_t size_ = 0;
};

}  // namespace live_views::engine
