#pragma once

#include "engine/join/row_index.hpp"
#include "engine/operator.hpp"

namespace live_views::engine {

/// Passes its input on, and lets joins look up the rows accumulated so far, this round's included.
class Arrangement : public Operator {
 public:
  const IndexSpec& spec() const { return spec_; }

  /// Appends the rows that match `row`. They stay valid until the next call or round.
  virtual void find(Row row, const Probe& probe, Matches& matches) = 0;
  /// A hint that these rows will be looked up next.
  virtual void prefetch(std::span<const Row> /*rows*/, const Probe& /*probe*/) {}
  /// Zero for a row that cannot match.
  virtual Weight weight_of(Row row) = 0;
  /// These two may always answer false. The second is asked only in a round that has output.
  virtual bool is_empty() const = 0;
  virtual bool was_empty() const = 0;

 protected:
  Arrangement(OperatorPtr input, IndexSpec spec)
      : Operator({std::move(input)}), spec_(std::move(spec)) {}

 private:
  IndexSpec spec_;
};

using ArrangementPtr = std::shared_ptr<Arrangement>;

/// Rule:  out = in, netted
/// State: each distinct row once.
/// Cost:  constant, or logarithmic with bounds.
class MemoryArrangement : public Arrangement {
 public:
  MemoryArrangement(OperatorPtr input, const IndexSpec& spec)
      : Arrangement(std::move(input), spec), index_(make_index(spec)) {}
  Role role() const override { return Role::arrangement; }

  std::string name() const override {
    return spec().bounds.empty() ? "Hash Arrangement" : "Ordered Arrangement";
  }
  std::string cost() const override { return spec().bounds.empty() ? "constant" : "logarithmic"; }

  void find(Row row, const Probe& probe, Matches& matches) override {
    index_->find(row, probe, matches);
  }
  void prefetch(std::span<const Row> rows, const Probe& probe) override {
    index_->prefetch(rows, probe.key);
  }
  Weight weight_of(Row row) override { return index_->weight_of(row); }
  bool is_empty() const override { return index_->empty(); }
  bool was_empty() const override { return was_empty_; }

 private:
  void step(Delta& output) override;

  std::unique_ptr<RowIndex> index_;
  bool was_empty_ = true;
};

/// For a side whose partner gets all its rows in the dataflow's first round, and so never looks up
/// older rows.
///
/// Rule:  out = in
/// State: the first rows, until more come.
/// Cost:  one copy.
class PassingArrangement final : public Arrangement {
 public:
  PassingArrangement(OperatorPtr input, IndexSpec spec)
      : Arrangement(std::move(input), std::move(spec)) {}

  std::string name() const override { return "Pass"; }
  Role role() const override { return Role::lookup; }
  std::string cost() const override { return "constant"; }

  void find(Row row, const Probe& probe, Matches& matches) override;
  Weight weight_of(Row row) override;
  bool is_empty() const override { return rounds_ == 0; }
  bool was_empty() const override { return rounds_ == 1; }

 private:
  void step(Delta& output) override;
  const RowIndex& first_rows() const;

  std::uint64_t rounds_ = 0;
  std::unique_ptr<RowIndex> first_rows_;
};

}  // namespace live_views::engine
