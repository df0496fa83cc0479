#pragma once

#include <optional>

#include "engine/scheduler.hpp"
#include "pg/guard.hpp"
#include "scan/sources.hpp"
#include "worker/step/step.hpp"
#include "worker/view/definition.hpp"

namespace live_views::worker {

/// Brings a foreign table's rows to a source, by reading it from time to time and passing on the
/// difference.
class Poll {
 public:
  explicit Poll(scan::ForeignSource& source) : source_(&source) {}

  /// Polls if that is due. Returns the number of rows that changed.
  int64 run(Step& step, const Definition& definition, engine::Scheduler& scheduler);
  /// Why the last poll failed.
  const std::optional<Failure>& failure() const { return failure_; }

 private:
  engine::Delta read(const Definition& definition) const;

  scan::ForeignSource* source_;
  engine::Delta rows_;
  Time due_ = 0;
  Backoff backoff_;
  std::optional<Failure> failure_;
};

}  // namespace live_views::worker
