#pragma once

#include <memory>
#include <string>

#include "engine/operator.hpp"
#include "eval/clock_words.hpp"
#include "pg/guard.hpp"

namespace live_views::eval {

/// Where operators evaluate a view's expressions: as its owner, with its saved settings, inside a
/// subtransaction that an error can be rolled back to. At most one is active.
class Environment final : public engine::Context {
 public:
  Environment(Oid owner, std::string settings) : owner_(owner), settings_(std::move(settings)) {}

  void activate() override;
  void recover() override;
  /// Ends the active environment, if there is one.
  static void leave();
  /// Rolls the active environment back after `error`, and makes it ready for the next row.
  /// Rethrows an error that is not caused by the data, such as a cancel or lack of memory.
  static void absorb(const pg::Error& error);

 private:
  Oid owner_;
  std::string settings_;
};

/// Runs `body` as `pg::call` does, in the active environment, and returns false if it raised a
/// data error. It must then have changed no state.
template <class Body>
bool attempt(Body&& body) {
  try {
    pg::call([&] {
      body();
      reject_clock_words();
    });
    return true;
  } catch (const pg::Error& error) {
    Environment::absorb(error);
    return false;
  }
}

}  // namespace live_views::eval
