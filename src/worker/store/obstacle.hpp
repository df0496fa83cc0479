#pragma once

#include <vector>

#include "engine/delta.hpp"
#include "pg/guard.hpp"
#include "worker/step/backoff.hpp"

namespace live_views::worker {

/// A row that one of the view's indexes has refused. While it is in the way, to write the view's
/// changes again would only fill the WAL, and so it is looked for first.
class Obstacle {
 public:
  Obstacle(pg::Error error, engine::Row row);

  const pg::Error& error() const { return error_; }
  /// Only then is `stands` exact. Any other refusal is believed for a minute.
  bool is_duplicate() const { return error_.sqlstate() == ERRCODE_UNIQUE_VIOLATION; }
  Time expires_at() const { return is_duplicate() ? kNever : expires_at_; }
  /// Whether writing these netted changes would fail in the same way. Writes nothing. May raise.
  bool stands(Relation view, const engine::Delta& changes) const;

 private:
  engine::Row row() const { return engine::Row(words_.data()); }

  pg::Error error_;
  std::vector<engine::Word> words_;
  Time expires_at_;
};

}  // namespace live_views::worker
