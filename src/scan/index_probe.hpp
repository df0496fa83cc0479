#pragma once

#include <functional>
#include <optional>
#include <span>

#include "eval/program.hpp"
#include "eval/relation_rows.hpp"
#include "scan/sources.hpp"

namespace live_views::scan {

/// An operator's input that comes straight from a table: `columns` of the registers that
/// `instructions` make of the rows of `source`.
struct TableRows {
  std::shared_ptr<TableSource> source;
  std::vector<eval::Instruction> instructions;
  engine::Columns columns;
  /// The planner's estimate of them.
  double count;
  /// Whether an instruction can raise an error for some row.
  bool can_fail;

  /// The table's column that the input has at this position, unless it is computed.
  std::optional<AttrNumber> table_column(std::size_t position) const;
};

/// Reads such an input again from the table's own index, under the step's snapshot.
class IndexProbe {
 public:
  /// Values of the ordered column.
  struct Range {
    enum class Kind : std::uint8_t { nulls, values, from, after };
    Kind kind;
    engine::Value start = {};
  };

  /// Makes it known to the source.
  static std::shared_ptr<IndexProbe> make(const TableRows& rows, const IndexNeed& need);
  IndexProbe(const TableRows& rows, IndexNeed need);

  /// Whatever runs the operators does so between these. The table is locked. Returns false if the
  /// index is gone. After an error, the caller aborts the subtransaction instead of closing.
  bool open();
  void close();
  /// For whoever keeps what it has read under the snapshot.
  std::function<void()> on_close;

  const TableSource& source() const { return *source_; }
  const IndexNeed& need() const { return need_; }
  /// Whether a row of the table can be a data error on its way to the operator.
  bool can_fail() const { return can_fail_; }

  /// Starts on the rows with these values for the need's `equal` parts, which must outlive the
  /// search. Others may come too: the index may know fewer columns, a narrower integer, or a looser
  /// equality. `range` is for a need with an order, in which the rows then come.
  void seek(std::span<const engine::Value> key, std::optional<Range> range = {});
  /// A search in order that reads far more rows than are `wanted` has met ties or a filter that no
  /// estimate foretold. It then throws, and views that are planned from there on do without it.
  void expect(std::int64_t wanted) { wanted_ = wanted; }
  bool has_given_up() const { return has_given_up_; }
  static bool was_given_up(const IndexNeed& need);
  /// Valid until the next call.
  std::optional<engine::Row> next();

 private:
  void count_row();
  /// These may raise.
  void prepare_keys(Relation index);
  std::optional<engine::Row> fetch();

  std::shared_ptr<TableSource> source_;
  IndexNeed need_;
  std::optional<eval::Program> program_;
  engine::Columns columns_;
  bool can_fail_;

  pg::OwnedMemory scan_memory_;
  pg::OwnedMemory row_memory_;
  ResourceOwner owner_ = nullptr;
  IndexScanDesc scan_ = nullptr;
  TupleTableSlot* slot_ = nullptr;
  std::optional<eval::TuplePacker> packer_;
  ScanDirection direction_ = ForwardScanDirection;
  /// For the known columns of the index: their conditions, and which part of the key each takes.
  std::vector<ScanKeyData> equal_keys_;
  engine::Columns key_parts_;
  ScanKeyData from_key_{};
  ScanKeyData after_key_{};
  std::vector<ScanKeyData> keys_;
  bool is_started_ = false;
  std::int64_t wanted_ = 1;
  std::int64_t rows_read_ = 0;
  bool has_given_up_ = false;

  engine::RowBuilder fetched_;
  engine::RowBuilder found_;
};

}  // namespace live_views::scan
