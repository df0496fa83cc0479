#pragma once

#include <stdexcept>

namespace live_views::eval {

/// Thrown while compiling, with the construct that has no operator as a noun phrase, such as
/// "a window function". The view is then recomputed.
class NotIncremental : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

}  // namespace live_views::eval
