#include "engine/row.hpp"

namespace live_views::engine {

Word Value::hash() const {
  if (kind_ != Kind::bytes) return mix_hash(static_cast<Word>(kind_), word_);
  Word hash = size_;
  const char* next = data();
  for (const char* end = next + size_ / sizeof(Word) * sizeof(Word); next != end;
       next += sizeof(Word)) {
    Word word = 0;
    std::memcpy(&word, next, sizeof(Word));
    hash = mix_hash(hash, word);
  }
  Word rest = 0;
  for (; next != data() + size_; ++next) rest = (rest << 8) | static_cast<std::uint8_t>(*next);
  return mix_hash(hash, rest);
}

}  // namespace live_views::engine
