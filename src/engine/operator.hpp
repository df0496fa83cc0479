#pragma once

#include <chrono>
#include <exception>
#include <memory>
#include <string>
#include <vector>

#include "engine/delta.hpp"

namespace live_views::engine {

/// What the host must set up before an operator may evaluate expressions.
class Context {
 public:
  virtual ~Context() = default;
  /// Cheap when this context is already the active one.
  virtual void activate() = 0;
  /// Called after an operator has thrown.
  virtual void recover() = 0;
};

class Operator;
using OperatorPtr = std::shared_ptr<Operator>;

/// A node of the dataflow. Work comes in rounds: each operator whose inputs produced rows steps
/// once, after those inputs. A large change is spread over many rounds, and between them a row's
/// weight may be negative. Only the last round settles: then all inputs are true multisets.
///
/// An operator's accumulated output is a function of its accumulated input alone, never of the
/// order of arrival, and its state holds no pointer into its inputs. Equal operators can
/// therefore replace each other.
class Operator {
 public:
  /// What the planner says of an operator.
  struct Label {
    /// For people: keys, conditions or the table's name.
    std::string detail;
    /// Equal between operators of one class that give the same output for the same inputs.
    /// Empty for an operator that is never shared.
    std::string signature;
    std::shared_ptr<Context> context;
  };

  /// What those who plan a load or weigh a change need to know of an operator.
  enum class Role : std::uint8_t {
    /// What it keeps depends on the rows that have come. This is always safe to say.
    stateful,
    /// It keeps nothing, and each row of its output comes from one of an input.
    stateless,
    /// And it only filters or projects the rows of its one input.
    selection,
    /// An inner join, whose state is in its two inputs.
    join,
    /// One side of a join, which keeps its rows.
    arrangement,
    /// One side of a join, which keeps none.
    lookup,
    /// And it finds at most one row for a key, in a way that cannot fail.
    unique_lookup,
    /// It reads the rows that its table has at the start by itself.
    self_loading,
  };

  struct Statistics {
    /// The sum of all weights produced.
    Weight rows = 0;
    std::uint64_t changes = 0;
    std::int64_t state_bytes = 0;
    std::chrono::nanoseconds time{};
  };

  Operator(const Operator&) = delete;
  Operator& operator=(const Operator&) = delete;
  virtual ~Operator();

  /// The name shown by `explain`, such as "Hash Join".
  virtual std::string name() const = 0;
  /// What one changed row costs, in a few words.
  virtual std::string cost() const = 0;
  virtual Role role() const { return Role::stateful; }
  bool is_arrangement() const {
    return role() == Role::arrangement || role() == Role::lookup || role() == Role::unique_lookup;
  }
  /// Operators that this one runs by itself, for `explain`.
  virtual std::vector<const Operator*> nested() const { return {}; }

  Label& label() { return label_; }
  const Label& label() const { return label_; }
  const std::vector<OperatorPtr>& inputs() const { return inputs_; }
  const Statistics& statistics() const { return statistics_; }
  /// The rows produced in the current round.
  const Delta& output() const { return output_; }
  /// Whether some input row stands for which evaluation failed, as by a division by zero.
  bool has_data_errors() const { return data_errors_ != 0; }
  /// Set once the operator has thrown. Its state is then void and it never runs again.
  const std::exception_ptr& failure() const { return failure_; }

 protected:
  explicit Operator(std::vector<OperatorPtr> inputs);

  /// Consumes `input(i).output()` for every input. Some of them may be empty.
  virtual void step(Delta& output) = 0;
  /// Follows any number of steps. An operator that holds its output back produces it here.
  virtual void settle(Delta& /*output*/) {}

  Operator& input(std::size_t index) const { return *inputs_[index]; }
  /// A row that fails is counted instead of being passed on, and its retraction uncounts it.
  void count_data_error(Weight weight) { data_errors_ += weight; }
  void fail(std::exception_ptr reason) { failure_ = std::move(reason); }

 private:
  friend class Scheduler;
  friend class SharedOperators;

  void replace_input(std::size_t index, OperatorPtr replacement);
  void leave(Operator& producer);

  std::vector<OperatorPtr> inputs_;
  std::vector<Operator*> consumers_;
  /// The longest path from a source, which orders a round.
  std::size_t depth_ = 0;
  Label label_;
  Delta output_;
  Statistics statistics_;
  Weight data_errors_ = 0;
  std::exception_ptr failure_;
  bool must_step_ = false;
  bool queued_ = false;
  bool unsettled_ = false;
};

/// Every operator under `root`, once each, inputs first.
std::vector<OperatorPtr> operators_under(const OperatorPtr& root);

/// Where rows enter the dataflow.
class Source : public Operator {
 public:
  Source() : Operator({}) {}
  std::string name() const override { return "Source"; }
  std::string cost() const override { return "constant"; }

  /// Rows for the next round. Whoever adds some tells the scheduler.
  Delta& pending() { return pending_; }
  /// For when rows have been lost on the way here.
  using Operator::fail;

 private:
  void step(Delta& output) override { std::swap(output, pending_); }

  Delta pending_;
};

}  // namespace live_views::engine
