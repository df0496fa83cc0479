#pragma once

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>
#include <utility>
#include <vector>

#include "engine/memory.hpp"
#include "engine/word_buffer.hpp"

namespace live_views::engine {

using Weight = std::int64_t;
using Columns = std::vector<std::size_t>;

inline constexpr std::size_t words_for(std::size_t bytes) {
  return (bytes + sizeof(Word) - 1) / sizeof(Word);
}

inline Word mix_hash(Word hash, Word word) {
  __extension__ using Wide = unsigned __int128;
  const Wide product = Wide{hash ^ word ^ 0x2d358dccaa6c78a5} * 0x9e3779b97f4a7c15;
  return static_cast<Word>(product) ^ static_cast<Word>(product >> 64);
}

/// One column of a row: NULL, a word, or a view of bytes that someone else owns.
class Value {
 public:
  enum class Kind : std::uint8_t { word = 0, null = 1, bytes = 2 };

  Value() = default;
  static Value null() { return {}; }
  static Value of_word(Word word) { return {Kind::word, word, 0}; }
  static Value of_integer(std::int64_t number) { return of_word(static_cast<Word>(number)); }
  static Value of_bytes(const void* data, std::size_t size) {
    return {Kind::bytes, reinterpret_cast<Word>(data), static_cast<std::uint32_t>(size)};
  }

  Kind kind() const { return kind_; }
  bool is_null() const { return kind_ == Kind::null; }
  /// For bytes, their address: either way, what PostgreSQL calls the Datum.
  Word word() const { return word_; }
  std::int64_t integer() const { return static_cast<std::int64_t>(word_); }
  const char* data() const {
    return reinterpret_cast<const char*>(word_);  // NOLINT(performance-no-int-to-ptr)
  }
  std::size_t size() const { return size_; }

  /// Exact identity, under which 1.0 and 1.00 differ and NULL equals NULL.
  friend bool operator==(Value left, Value right) {
    if (left.kind_ != right.kind_) return false;
    if (left.kind_ != Kind::bytes) return left.word_ == right.word_;
    return left.size_ == right.size_ && std::memcmp(left.data(), right.data(), left.size_) == 0;
  }

  Word hash() const;

 private:
  Value(Kind kind, Word word, std::uint32_t size) : word_(word), size_(size), kind_(kind) {}

  Word word_ = 0;
  std::uint32_t size_ = 0;
  Kind kind_ = Kind::null;
};

/// A view of a packed row. Rows with identical values have identical words.
///
///   header   length in words (28 bits), columns (12), kinds of the first 12 columns (2 each)
///   slots    one word a column: the value, or the offset and size of its bytes
///   kinds    of the remaining columns, 32 to a word
///   bytes    each value aligned to a word and padded with zeros
class Row {
 public:
  static constexpr unsigned kLengthBits = 28;
  static constexpr unsigned kColumnBits = 12;
  static constexpr std::size_t kMaxWords = (std::size_t{1} << kLengthBits) - 1;
  static constexpr std::size_t kMaxColumns = (std::size_t{1} << kColumnBits) - 1;

  /// The row of no columns.
  Row() = default;
  explicit Row(const Word* words) : words_(words) {}

  std::size_t columns() const { return (words_[0] >> kLengthBits) & kMaxColumns; }
  std::span<const Word> words() const { return {words_, words_[0] & kMaxWords}; }

  Value operator[](std::size_t column) const {
    const auto [index, shift] = kind_position(column, columns());
    const Word slot = words_[1 + column];
    switch (static_cast<Value::Kind>((words_[index] >> shift) & 3)) {
      case Value::Kind::word: return Value::of_word(slot);
      case Value::Kind::bytes: return Value::of_bytes(words_ + (slot >> 32), slot & 0xffffffff);
      default: return Value::null();
    }
  }

  Word hash() const {
    // Two chains, since each step must wait for the multiplication before it.
    const std::span<const Word> all = words();
    Word even = all.size() % 2 == 0 ? 0 : mix_hash(0, all.back());
    Word odd = 0;
    for (std::size_t index = 1; index < all.size(); index += 2) {
      even = mix_hash(even, all[index - 1]);
      odd = mix_hash(odd, all[index]);
    }
    return mix_hash(std::rotl(even, 1), mix_hash(odd, 1));
  }

  friend bool operator==(Row left, Row right) {
    // Most rows differ early, or are too short to pay for a call. The first word has the length.
    const std::span<const Word> all = left.words();
    for (std::size_t index = 0; index < all.size(); ++index) {
      if (all[index] != right.words_[index]) return false;
    }
    return true;
  }

  /// An arbitrary but fixed total order, for settling ties the same way every time.
  friend bool operator<(Row left, Row right) {
    return std::ranges::lexicographical_compare(left.words(), right.words());
  }

 private:
  template <class Buffer>
  friend class RowWriter;
  static constexpr std::size_t kHeaderKinds = 12;
  static constexpr std::size_t kKindsInWord = 32;
  static constexpr Word kEmpty = 1;

  static std::pair<std::size_t, unsigned> kind_position(std::size_t column, std::size_t columns) {
    if (column < kHeaderKinds) return {0, kLengthBits + kColumnBits + 2 * column};
    const std::size_t rest = column - kHeaderKinds;
    return {1 + columns + rest / kKindsInWord, 2 * (rest % kKindsInWord)};
  }

  static std::size_t fixed_words(std::size_t columns) {
    return 1 + columns + (columns + kKindsInWord - 1 - kHeaderKinds) / kKindsInWord;
  }

  const Word* words_ = &kEmpty;
};

/// Packs values into a row at some place in a buffer. They are copied at once, and must not point
/// into that buffer. As a local variable it stays in registers.
template <class Buffer>
class RowWriter {
 public:
  RowWriter() = default;
  RowWriter(Buffer& buffer, std::size_t start, std::size_t columns)
      : buffer_(&buffer), start_(start), columns_(columns), length_(Row::fixed_words(columns)) {
    if (columns > Row::kMaxColumns) throw std::length_error("row has too many columns");
    words_ = buffer.reserve(start + length_, start) + start;
    for (std::size_t index = 1 + columns; index < length_; ++index) words_[index] = 0;
  }

  [[gnu::always_inline]] void add(Value value) {
    if (value.kind() != Value::Kind::bytes) return add_slot(value.kind(), value.word());
    char* bytes = add_bytes(value.size());
    if (value.size() > 0) std::memcpy(bytes, value.data(), value.size());
  }

  /// Adds a value of `size` bytes, which the caller then writes.
  [[gnu::always_inline]] char* add_bytes(std::size_t size) {
    const std::size_t offset = std::exchange(length_, length_ + words_for(size));
    if (length_ > Row::kMaxWords) throw std::length_error("row is too large");
    words_ = buffer_->reserve(start_ + length_, start_ + offset) + start_;
    if (size > 0) words_[length_ - 1] = 0;
    add_slot(Value::Kind::bytes, (Word{offset} << 32) | size);
    return reinterpret_cast<char*>(words_ + offset);
  }

  void add_all(Row row) {
    for (std::size_t column = 0; column < row.columns(); ++column) add(row[column]);
  }

  [[gnu::always_inline]] void add_columns(Row row, const Columns& columns) {
    for (const std::size_t column : columns) add(row[column]);
  }

  /// Call once as many values have been added as were announced.
  Row finish() {
    words_[0] = header_kinds_ | (Word{columns_} << Row::kLengthBits) | length_;
    return Row(words_);
  }

 private:
  [[gnu::always_inline]] void add_slot(Value::Kind kind, Word slot) {
    const auto [index, shift] = Row::kind_position(next_, columns_);
    if (index == 0) {
      header_kinds_ |= static_cast<Word>(kind) << shift;
    } else {
      words_[index] |= static_cast<Word>(kind) << shift;
    }
    words_[1 + next_++] = slot;
  }

  Buffer* buffer_ = nullptr;
  Word* words_ = nullptr;
  std::size_t start_ = 0;
  std::size_t columns_ = 0;
  std::size_t length_ = 0;
  std::size_t next_ = 0;
  Word header_kinds_ = 0;
};

/// Makes one row at a time, which stays valid until the next is begun.
class RowBuilder : public RowWriter<WordBuffer<std::allocator<Word>>> {
 public:
  void start(std::size_t columns) { static_cast<RowWriter&>(*this) = {buffer_, 0, columns}; }

  /// `fill` adds the values to the writer that it is given. Quicker than adding them here.
  template <class Fill>
  Row build(std::size_t columns, Fill fill) {
    RowWriter writer(buffer_, 0, columns);
    fill(writer);
    return writer.finish();
  }

  Row project(Row row, const Columns& columns) {
    return build(columns.size(), [&](auto& writer) { writer.add_columns(row, columns); });
  }

 private:
  WordBuffer<std::allocator<Word>> buffer_;
};

/// A row kept as state. Its words stay where they are when it is moved.
class OwnedRow {
 public:
  OwnedRow() = default;
  explicit OwnedRow(Row row) {
    if (row.columns() == 0) return;
    words_ = Allocator<Word>().allocate(row.words().size());
    std::ranges::copy(row.words(), words_);
  }
  OwnedRow(const OwnedRow& other) : OwnedRow(other.row()) {}
  OwnedRow(OwnedRow&& other) noexcept : words_(std::exchange(other.words_, nullptr)) {}
  OwnedRow& operator=(OwnedRow other) noexcept {
    std::swap(words_, other.words_);
    return *this;
  }
  ~OwnedRow() {
    if (words_ != nullptr) Allocator<Word>().deallocate(words_, row().words().size());
  }

  Row row() const { return words_ == nullptr ? Row() : Row(words_); }
  operator Row() const { return row(); }  // NOLINT(*-explicit-*)

 private:
  Word* words_ = nullptr;
};

}  // namespace live_views::engine
