#pragma once

#include "engine/row.hpp"

namespace live_views::engine {

enum class Verdict : std::uint8_t { rejected, accepted, failed };

/// What is left of a join's condition after its keys and bounds.
class Condition {
 public:
  virtual ~Condition() = default;
  virtual Verdict test(Row left, Row right) = 0;
};

/// Weights are multiplied, so a wide cross join of duplicates can overflow them.
inline Weight multiply(Weight left, Weight right) {
  Weight product = 0;
  if (__builtin_mul_overflow(left, right, &product)) {
    throw std::length_error("a join returns too many rows");
  }
  return product;
}

}  // namespace live_views::engine
