#include "capture/open_transactions.hpp"

#include <utility>

extern "C" {
#include "access/subtrans.h"
}

namespace live_views::capture {

void OpenTransactions::add(TransactionId writer, const RowRun& run) {
  Transaction* transaction = enter(writer);
  if (transaction == nullptr || transaction->changes.has_overflowed(run.file)) return;
  std::vector<RowRun>& runs = transaction->changes.runs;
  if (runs.size() > transaction->first_own_run() && runs.back().absorb(run)) return;
  runs.push_back(run);
  if (++runs_ > kMaxRuns) drop_largest_file();
}

/// Puts the writer on top of its transaction's stack. Null if every step has seen that end.
OpenTransactions::Transaction* OpenTransactions::enter(TransactionId writer) {
  unknown_ancestors_.clear();
  TransactionId known = writer;
  while (!owners_.contains(known)) {
    if (TransactionIdPrecedes(known, TransactionXmin)) return nullptr;
    const TransactionId parent = SubTransGetParent(known);
    if (TransactionIdIsValid(parent)) {
      unknown_ancestors_.push_back(std::exchange(known, parent));
    } else {
      owners_[known] = &transactions_[known];
      owners_[known]->xid = known;
    }
  }
  Transaction* transaction = owners_[known];
  release_children(*transaction, known);
  for (; !unknown_ancestors_.empty(); unknown_ancestors_.pop_back()) {
    transaction->stack.push_back({unknown_ancestors_.back(), transaction->changes.runs.size()});
    owners_[unknown_ancestors_.back()] = transaction;
  }
  return transaction;
}

/// No record says that a subtransaction was released, but its parent goes on only after that.
void OpenTransactions::release_children(Transaction& transaction, TransactionId parent) {
  std::vector<RowRun>& runs = transaction.changes.runs;
  while (!transaction.stack.empty() && transaction.stack.back().xid != parent) {
    const auto [xid, first] = transaction.stack.back();
    transaction.stack.pop_back();
    owners_.erase(xid);
    // A loop that writes one row in each subtransaction then takes a run a page.
    if (first + 1 == runs.size() && first > transaction.first_own_run() &&
        runs[first - 1].absorb(runs[first])) {
      runs.pop_back();
      --runs_;
    }
  }
}

void OpenTransactions::abort(TransactionId writer) {
  const auto found = owners_.find(writer);
  if (found == owners_.end()) return;
  Transaction& transaction = *found->second;
  if (writer == transaction.xid) {
    commit(writer);
    return;
  }
  release_children(transaction, writer);
  runs_ -= transaction.changes.runs.size() - transaction.first_own_run();
  transaction.changes.runs.resize(transaction.first_own_run());
  transaction.stack.pop_back();
  owners_.erase(writer);
}

Backlog OpenTransactions::commit(TransactionId top) {
  const auto found = transactions_.find(top);
  if (found == transactions_.end()) return {};
  release_children(found->second, top);
  Backlog changes = std::move(found->second.changes);
  runs_ -= changes.runs.size();
  owners_.erase(top);
  transactions_.erase(found);
  return changes;
}

void OpenTransactions::drop_largest_file() {
  Transaction& largest = std::ranges::max_element(transactions_, {}, [](const auto& entry) {
                           return entry.second.changes.runs.size();
                         })->second;
  std::vector<RowRun>& runs = largest.changes.runs;
  const pg::FileId file = largest.changes.largest_file();
  std::size_t position = 0;
  std::size_t dropped = 0;
  for (Subtransaction& child : largest.stack) {
    for (; position < child.first_run; ++position) dropped += runs[position].file == file ? 1 : 0;
    child.first_run -= dropped;
  }
  runs_ -= largest.changes.drop(file);
  runs.shrink_to_fit();
}

}  // namespace live_views::capture
