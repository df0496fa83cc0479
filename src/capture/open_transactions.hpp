#pragma once

#include <boost/unordered/unordered_flat_map.hpp>
#include <unordered_map>

#include "capture/backlog.hpp"

namespace live_views::capture {

/// The changes of the transactions that have not ended yet.
///
/// The server's reorder buffer does this job for plugins that read catalogs, at a cost that grows
/// with the square of subtransactions, and with open transactions times others' DDL. Here a
/// transaction is one list of runs. Its open subtransactions are a stack of positions in that list,
/// so a rollback cuts off the list's end, and a subtransaction that is released leaves no trace.
///
/// Parents are looked up in pg_subtrans, which the slot's xmin keeps. `TransactionXmin` must not be
/// older than that. The methods may raise and throw.
class OpenTransactions {
 public:
  /// `writer` may be a subtransaction.
  void add(TransactionId writer, const RowRun& run);
  void abort(TransactionId writer);
  /// Has no invalidations, and its runs do not name their transaction.
  Backlog commit(TransactionId top);

 private:
  struct Subtransaction {
    TransactionId xid;
    std::size_t first_run;
  };

  struct Transaction {
    TransactionId xid = InvalidTransactionId;
    Backlog changes;
    std::vector<Subtransaction> stack;

    /// Runs before this one may outlive those that follow, so the two must not be joined.
    std::size_t first_own_run() const { return stack.empty() ? 0 : stack.back().first_run; }
  };

  Transaction* enter(TransactionId writer);
  void release_children(Transaction& transaction, TransactionId parent);
  void drop_largest_file();

  /// By top-level xid.
  std::unordered_map<TransactionId, Transaction> transactions_;
  /// By that, and by each xid on their stacks.
  boost::unordered_flat_map<TransactionId, Transaction*> owners_;
  std::vector<TransactionId> unknown_ancestors_;
  std::size_t runs_ = 0;
};

}  // namespace live_views::capture
