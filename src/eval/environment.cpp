#include "eval/environment.hpp"

#include <utility>

#include "catalog/saved_settings.hpp"
#include "catalog/table_guard.hpp"
#include "pg/subtransaction.hpp"

namespace live_views::eval {
namespace {

Environment* active = nullptr;
pg::Subtransaction subtransaction;
catalog::Caller caller;
catalog::TableGuard outer_guard;

/// Any other error would come again for the same row, and goes when the row does.
bool is_caused_by_data(int sqlstate) {
  constexpr int kCompositeOfOlderType = MAKE_SQLSTATE('2', '2', 'P', '0', '7');
  if (sqlstate == kCompositeOfOlderType) return false;
  switch (ERRCODE_TO_CATEGORY(sqlstate)) {
    case ERRCODE_TRANSACTION_ROLLBACK:
    case ERRCODE_INSUFFICIENT_RESOURCES:
    case ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE:
    case ERRCODE_OPERATOR_INTERVENTION:
    case ERRCODE_SYSTEM_ERROR: return false;
    default: return sqlstate != ERRCODE_DATA_CORRUPTED && sqlstate != ERRCODE_STATEMENT_TOO_COMPLEX;
  }
}

}  // namespace

void Environment::activate() {
  if (active == this) return;
  leave();
  subtransaction.begin();
  active = this;
  outer_guard = std::exchange(catalog::table_guard, {true, NIL});
  caller = pg::call([&] { return catalog::become_owner(owner_, settings_.c_str()); });
  pg::call(watch_clock_words);
}

void Environment::recover() {
  if (std::exchange(active, nullptr) == nullptr) return;
  catalog::table_guard = outer_guard;
  stop_watching_clock_words();
  subtransaction.roll_back();
}

void Environment::leave() {
  if (std::exchange(active, nullptr) == nullptr) return;
  catalog::table_guard = outer_guard;
  stop_watching_clock_words();
  pg::call([] { catalog::leave_owner(caller); });
  subtransaction.commit();
}

void Environment::absorb(const pg::Error& error) {
  if (active == nullptr || !is_caused_by_data(error.sqlstate())) throw error;
  Environment* failed = active;
  const MemoryContext memory = CurrentMemoryContext;
  failed->recover();
  failed->activate();
  MemoryContextSwitchTo(memory);
}

}  // namespace live_views::eval
