#pragma once

#include "scan/sources.hpp"

namespace live_views::scan {

/// A view's operators, and all the sources among them, which whoever runs them has to feed.
struct PlanParts {
  engine::OperatorPtr root;
  std::vector<std::shared_ptr<TableSource>> tables;
  std::vector<std::shared_ptr<ForeignSource>> foreign_tables;
  std::vector<std::shared_ptr<ClockSource>> clocks;
  /// These have their only rows pending. The scheduler is told of them before the first round.
  std::vector<std::shared_ptr<engine::Source>> constants;
};

}  // namespace live_views::scan
