#include "read/verdict.hpp"

namespace live_views::read {
namespace {

using enum Verdict;

/// The first rule that applies decides.
Decision apply_rules(const ReadFacts& facts) {
  if (facts.accepts_age) return {stored, "the reader accepts rows of this age"};
  if (facts.has_redefined_view) return {compute, "this transaction has changed its definition"};
  if (!facts.is_live && !facts.raises) return {compute, "it is not live"};
  if (facts.has_written_table) return {compute, "this transaction has written one of its tables"};
  if (!facts.knows_catalogs) return {wait, "the worker has yet to see some DDL"};
  if (facts.raises && !facts.has_all_input) return {wait, "a change may have mended its error"};
  if (facts.raises) return {raise, "its query would not end"};
  if (facts.is_on_standby) return {stored, "a standby has the rows of the primary's last step"};
  // Serializable snapshot isolation must see which rows of the tables are read.
  if (facts.is_serializable) return {compute, "the transaction is serializable"};
  if (facts.has_coarse_clock) return {compute, "it follows the clock only from time to time"};
  if (facts.stands_at_step) return {stored_here, "the snapshot is a step's"};

  // The later statements of a transaction can use stored rows only if it stands at a step.
  const bool prefers_step = facts.can_move_snapshot && facts.keeps_snapshot;
  if (facts.sees_last_input && !facts.uses_clock && !prefers_step) {
    if (!facts.has_all_input) return {wait, "the worker has yet to see a commit"};
    if (facts.is_quiet && facts.knows_all_ddl) return {stored, "its tables have not changed"};
    return {stored_here, "the snapshot sees no change that the view lacks"};
  }
  if (facts.can_move_snapshot) return {stored_at_step, "the snapshot can move to a step"};
  return {compute, "the snapshot is in use, and is no step's"};
}

}  // namespace

Decision decide(const ReadFacts& facts) {
  const Decision decision = apply_rules(facts);
  const bool needs_step = decision.verdict == stored_here || decision.verdict == stored_at_step;
  const bool waits = decision.verdict == wait || (needs_step && facts.lacks_common_step);
  if (waits && !facts.is_worth_waiting_for) return {compute, "the worker has not answered in time"};
  return decision;
}

}  // namespace live_views::read
