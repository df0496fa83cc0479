#pragma once

#include <cstdint>
#include <stdexcept>
#include <string>

struct ErrorData;

namespace live_views::pg {

/// An error of the server, or one of ours in its style. Catching is not recovery: one that came
/// from `pg::call` must end in a rethrow, or in the abort of the transaction or subtransaction.
class Error : public std::runtime_error {
 public:
  Error(int sqlstate, const std::string& message, std::string detail = {}, std::string hint = {})
      : std::runtime_error(message),
        sqlstate_(sqlstate),
        detail_(std::move(detail)),
        hint_(std::move(hint)) {}

  /// Any exception, with the SQLSTATE that suits it.
  static Error from(const std::exception_ptr& exception);

  int sqlstate() const { return sqlstate_; }
  const std::string& detail() const { return detail_; }
  const std::string& hint() const { return hint_; }

 private:
  friend class HandlerScope;
  friend ErrorData* describe_current_exception() noexcept;

  int sqlstate_;
  std::string detail_;
  std::string hint_;
  /// Which captured error this is. The latest is kept whole, with its position and context.
  std::uint64_t serial_ = 0;
};

}  // namespace live_views::pg
