#include "engine/row.hpp"

namespace live_views::engine {

Word Value::hash() const {
  if (kind_ != Kind::bytes) return mix_hash(static_cast<Word>(kind_), word_);
  Word hash = size_;
  for (std::size_t offset = 0; offset < size_; offset += sizeof(Word)) {
    Word word = 0;
    std::memcpy(&word, data() + offset, std::min(sizeof(Word), size_ - offset));
    hash = mix_hash(hash, word);
  }
  return hash;
}

void RowBuilder::grow(std::size_t length) {
  if (length > Row::kMaxWords) throw std::length_error("row is too large");
  words_.resize(std::min(2 * length, Row::kMaxWords));
}

}  // namespace live_views::engine
