#pragma once

#include <arrow/result.h>

#include <stdexcept>

namespace live_views::connect {

inline void check(const arrow::Status& status) {
  if (!status.ok()) throw std::runtime_error(status.message());
}

template <class Value>
Value check(arrow::Result<Value> result) {
  check(result.status());
  return result.MoveValueUnsafe();
}

}  // namespace live_views::connect
