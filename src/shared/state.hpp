#pragma once

// What backends and workers share. Fields that are not atomic belong to `lock()`.

#include <array>
#include <atomic>
#include <bit>
#include <span>

#include "shared/step_snapshot.hpp"

extern "C" {
#include "storage/condition_variable.h"
#include "storage/dsm.h"
}

namespace live_views::shared {

/// Counts the commits that may have changed some relations. A view is known to be fresh, with no
/// word from its worker, while `begun` equals `covered` on all its counters.
struct WriteCounter {
  /// Raised before the commit becomes visible.
  std::atomic<uint64> begun;
  /// Raised after it, and after its locks are released.
  std::atomic<uint64> finished;
  /// What `finished` was just before the last step's snapshot.
  uint64 covered;
  std::atomic<bool> watched;
};

/// Relations share counters by hash: a collision only costs a reader a wait.
class CounterSet {
 public:
  static constexpr std::size_t kCounters = 2048;
  /// Raised by DDL.
  static constexpr std::size_t kCatalog = 0;
  /// Raised beside another by a commit that becomes visible before it is flushed.
  static constexpr std::size_t kUnflushed = 1;

  static std::size_t counter_of(Oid relation) { return 2 + relation % (kCounters - 2); }

  /// The counters that are not some relation's.
  static CounterSet common() {
    CounterSet set;
    set.add(kCatalog);
    set.add(kUnflushed);
    return set;
  }

  void add(std::size_t counter) { words_[counter / 64] |= uint64{1} << (counter % 64); }
  void add(const CounterSet& other) {
    for (std::size_t index = 0; index < words_.size(); ++index)
      words_[index] |= other.words_[index];
  }
  bool overlaps(const CounterSet& other) const {
    for (std::size_t index = 0; index < words_.size(); ++index) {
      if ((words_[index] & other.words_[index]) != 0) return true;
    }
    return false;
  }
  bool has(std::size_t counter) const {
    return ((words_[counter / 64] >> (counter % 64)) & 1) != 0;
  }

  template <class Visit>
  void for_each(Visit visit) const {
    for (std::size_t index = 0; index < words_.size(); ++index) {
      for (uint64 word = words_[index]; word != 0; word &= word - 1) {
        visit(index * 64 + std::countr_zero(word));
      }
    }
  }

 private:
  std::array<uint64, kCounters / 64> words_{};
};

struct Failure {
  int sqlstate = 0;
  std::array<char, 256> message{};
  std::array<char, 256> hint{};

  explicit operator bool() const { return sqlstate != 0; }
  void set(int code, const char* text, const char* advice);
};

/// A database that has live views, or is being searched for some.
struct Database {
  /// Invalid while the entry is free. Counters are never reset, so that a commit which straddles a
  /// change of hands leaves them balanced.
  std::atomic<Oid> oid;
  std::atomic<pid_t> dataflow_pid;
  std::atomic<pid_t> capture_pid;
  std::atomic<Latch*> dataflow_latch;
  std::atomic<bool> has_views;
  /// Cleared before the slot goes, and with it the protection of old rows.
  std::atomic<bool> has_slot;
  /// When the dataflow worker last made progress.
  std::atomic<TimestampTz> heartbeat;

  /// The worker sleeps until the next commit, and wants to be told of it.
  std::atomic<bool> idle;
  /// Someone waits for a step.
  std::atomic<bool> step_wanted;
  /// Until then, someone waits for changes, and steps follow commits without a pause.
  std::atomic<TimestampTz> eager_until;
  /// Changes older than this are no longer needed, so vacuum may remove their rows.
  std::atomic<TransactionId> needed_xmin;
  /// A prepared transaction commits without raising counters. So nothing is known to be fresh
  /// until all up to the newest one that wrote a source have ended.
  std::atomic<uint64> newest_prepared;
  uint64 covered_prepared;
  /// A segment into which the worker is asked to describe a view's operators.
  std::atomic<dsm_handle> explain_request;

  /// Broadcast after each step.
  ConditionVariable stepped;
  uint64 step;
  /// The last step's value of now(), which is just before its snapshot.
  TimestampTz step_clock;
  FullTransactionId step_next_xid;
  StepSnapshot step_snapshot;
  /// Why the workers do not run.
  Failure failure;

  std::array<WriteCounter, CounterSet::kCounters> counters;

  void wake_dataflow() const;
  void request_step();
  bool is_quiet(const CounterSet& watched) const;
};

enum class Phase : uint8 { starting, loading, live, behind, error, unpopulated, paused };
const char* phase_name(Phase phase);

/// How a view follows now(): not at all, in every step, or whenever it is recomputed.
enum class Clock : uint8 { none, exact, coarse };

struct ViewStatus {
  Phase phase = Phase::starting;
  bool incremental = false;
  Clock clock = Clock::none;
  /// Running the view's query would not show its error, or would not end, so reads raise it.
  bool raises = false;
  /// The last step that had input for this view. A snapshot that sees it sees that input too.
  FullTransactionId witness = InvalidFullTransactionId;
  /// The step since which it has been live without a break.
  FullTransactionId live_since = InvalidFullTransactionId;
  /// While it is neither live nor in error: the last step at which it was.
  uint64 settled_step = 0;
  /// The clock at which its rows were last right. Not kept up while it is live and has no clock.
  TimestampTz live_clock = 0;
  uint64 fingerprint = 0;
  int64 state_bytes = 0;
  /// Source rows that have changed, and rows written to the view, since the worker started.
  int64 rows_in = 0;
  int64 rows_out = 0;
  /// The part of a load that is done.
  double progress = 0;
  CounterSet counters;
};

struct View {
  struct Key {
    Oid database;
    Oid view;
  } key;
  ViewStatus status;
  Failure failure;
  std::atomic<int64> fallback_reads;
};

/// Reserves and creates all this. Called once, when the library is loaded.
void install_state();

LWLock* lock();
std::span<Database> databases();
/// Null if that database has no entry.
Database* find_database(Oid database = MyDatabaseId);

/// For the launcher. Null if all entries are taken.
Database* claim_database(Oid database);

/// These work on the current database, and need the lock.
View* find_view(Oid view);
/// Null if `live_views.max_views` is reached.
View* add_view(Oid view);
void remove_view(Oid view);
void remove_all_views(Oid database);
bool has_room_for_view();

/// Asks the launcher to look for live views in one database or, with `InvalidOid`, in all.
void request_launch(Oid database);
/// For the launcher: returns the next such request, or false if there is none.
bool take_launch_request(Oid* database);
void set_launcher_latch(Latch* latch);

}  // namespace live_views::shared
