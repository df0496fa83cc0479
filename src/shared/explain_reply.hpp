#pragma once

#include <array>
#include <atomic>

#include "pg/postgres.hpp"

namespace live_views::shared {

/// A segment of shared memory in which a backend asks the dataflow worker for a view's operators.
struct ExplainReply {
  /// id, inputs, operator, detail, cost, views, state_bytes, rows, changes, time
  static constexpr int kFields = 10;
  /// From here on, fields tell of the data and not only of the query.
  static constexpr int kFirstPrivateField = 6;

  Oid view;
  std::atomic<bool> done;
  std::size_t size;
  /// Each operator's fields as text, each ended by a zero byte. An empty field is NULL.
  std::array<char, std::size_t{1} << 20> text;
};

}  // namespace live_views::shared
