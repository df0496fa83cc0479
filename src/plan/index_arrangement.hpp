#pragma once

#include <optional>

#include "engine/join/arrangement.hpp"
#include "eval/program.hpp"
#include "eval/relation_rows.hpp"
#include "plan/sources.hpp"

namespace live_views::plan {

/// Columns of a table by which rows are looked up.
struct IndexNeed {
  Oid table;
  std::vector<AttrNumber> columns;

  /// A B-tree that serves under the transaction's snapshot, open and locked, or null. May raise.
  ::Relation open_index() const;
  bool is_met() const;
  std::string command() const;
};

/// Whether a copy of so many rows is worth avoiding, at the price of slower lookups.
bool is_too_large_to_copy(double rows, std::size_t columns);

/// An arrangement in memory that an index could replace.
class WishfulArrangement final : public engine::MemoryArrangement {
 public:
  WishfulArrangement(engine::OperatorPtr input, const engine::IndexSpec& spec, IndexNeed need)
      : MemoryArrangement(std::move(input), spec), need_(std::move(need)) {}
  const IndexNeed& need() const { return need_; }

 private:
  IndexNeed need_;
};

/// Looks rows up in the table's own index, under the step's snapshot.
///
/// Rule:  out = in, netted
/// State: none.
/// Cost:  one descent of the index, and a heap page for each row found.
class IndexArrangement final : public engine::Arrangement {
 public:
  /// `input` gives `columns` of the registers that `instructions` make of the rows of `source`.
  IndexArrangement(engine::OperatorPtr input, const engine::IndexSpec& spec,
                   std::shared_ptr<TableSource> source, IndexNeed need,
                   const std::vector<eval::Instruction>& instructions, engine::Columns columns);

  std::string name() const override { return "Index Arrangement"; }
  std::string cost() const override { return "logarithmic"; }

  /// Whatever runs the operators does so between these. The table is locked. Returns false if the
  /// index is gone. After an error, the caller aborts the subtransaction instead of closing.
  bool open();
  void close();
  const TableSource& source() const { return *source_; }
  /// No row of the table can fail on its way here, and a lookup finds at most one.
  bool is_plain_lookup() const { return !program_ && is_unique_; }

  void find(engine::Row row, const engine::Probe& probe, engine::Matches& matches) override;
  engine::Weight weight_of(engine::Row row) override;
  bool is_empty() const override { return source_->loaded_blocks == 0; }
  bool was_empty() const override { return false; }

 private:
  void step(engine::Delta& output) override;
  /// May raise.
  void fetch();

  std::shared_ptr<TableSource> source_;
  IndexNeed need_;
  std::optional<eval::Program> program_;
  engine::Columns columns_;
  bool is_unique_ = false;

  pg::OwnedMemory scan_memory_;
  pg::OwnedMemory row_memory_;
  ResourceOwner owner_ = nullptr;
  IndexScanDesc scan_ = nullptr;
  TupleTableSlot* slot_ = nullptr;
  std::optional<eval::TuplePacker> packer_;
  std::vector<ScanKeyData> keys_;
  /// For each of those, which part of the arrangement's key it takes.
  engine::Columns key_parts_;

  engine::RowBuilder builder_;
  engine::Delta fetched_;
  engine::Delta found_;
};

}  // namespace live_views::plan
