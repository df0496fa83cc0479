#pragma once

#include <memory>
#include <vector>

#include "engine/operator.hpp"
#include "pg/postgres.hpp"

namespace live_views::plan {

/// The rows of one heap, without its children: the listed columns, which may include tableoid.
class TableSource final : public engine::Source {
 public:
  TableSource(Oid relation, std::vector<AttrNumber> columns)
      : relation_(relation), columns_(std::move(columns)) {}
  std::string name() const override { return "Table"; }

  Oid relation() const { return relation_; }
  const std::vector<AttrNumber>& columns() const { return columns_; }

 private:
  Oid relation_;
  std::vector<AttrNumber> columns_;
};

/// One row of one timestamptz, which stands for now(). Its value never goes back.
class ClockSource final : public engine::Source {
 public:
  std::string name() const override { return "Clock"; }
};

/// Translates a query into operators, and returns the one that produces its columns.
///
/// `query` has been through the rewriter and is scribbled on. The caller has locked its relations,
/// acts as the view's owner with the view's settings, and has set a snapshot. The result keeps no
/// pointer into the current memory context, and no lock or pin.
///
/// The caller feeds each `TableSource` and `ClockSource` under the result. Any other source already
/// has its only rows pending, and the caller notifies the scheduler of it once, before the first
/// round.
///
/// Throws `eval::NotIncremental` or `pg::Error`.
engine::OperatorPtr compile(Query* query, const std::shared_ptr<engine::Context>& context);

/// Installs the planner hooks that `compile` relies on. Called once, when the library is loaded.
void install_hooks();

}  // namespace live_views::plan
