#pragma once

// What is shared about one database's workers. Fields that are not atomic belong to `lock()`.

#include <span>

#include "shared/counters.hpp"
#include "shared/step_snapshot.hpp"

extern "C" {
#include "storage/condition_variable.h"
#include "storage/dsm.h"
}

namespace live_views::shared {

struct Database;

struct Failure {
  int sqlstate = 0;
  std::array<char, 256> message{};
  std::array<char, 256> hint{};

  explicit operator bool() const { return sqlstate != 0; }
  void set(int code, const char* text, const char* advice);
};

/// A step that has committed in all the lanes that took it.
struct StepRecord {
  LaneSet lanes;
  StepSnapshot snapshot;
  /// Its value of now(), which is just before its snapshot.
  TimestampTz clock;
  /// It has taken in this many commits of DDL.
  uint64 ddl_commits;
};

/// One dataflow worker, with its own views and its own sequence of steps. The first lane finds all
/// views and starts capture, and the others end with it. The last is for views that stall others.
struct Lane {
  Database* database;
  uint8 number;
  std::atomic<pid_t> pid;
  /// Set while it may hold views.
  std::atomic<Latch*> latch;
  /// Its process is needed. For the first lane: the database has live views.
  std::atomic<bool> has_views;
  /// A view has been handed to it, or is to be handed on.
  std::atomic<bool> has_moves;
  /// When it last made progress.
  std::atomic<TimestampTz> heartbeat;
  /// When the step under way began, or zero.
  std::atomic<TimestampTz> busy_since;
  /// The launcher has seen someone wait for one of its locks.
  std::atomic<bool> blocks_lock;

  /// It sleeps until the next commit, and wants to be told of it.
  std::atomic<bool> idle;
  /// Someone waits for a step.
  std::atomic<bool> step_wanted;
  /// Changes older than this are no longer needed, so vacuum may remove their rows.
  std::atomic<TransactionId> needed_xmin;
  /// The segment with its queues, until capture attaches to that.
  std::atomic<dsm_handle> new_link;
  /// A segment into which it is asked to describe a view's operators.
  std::atomic<dsm_handle> explain_request;

  uint64 step;
  StepRecord last_step;
  FullTransactionId step_next_xid;
  uint64 covered_prepared;
  /// A transaction from before it watched its counters may commit without raising them.
  bool has_uncounted_commits;
  /// What `finished` was on each counter just before the last step's snapshot.
  std::array<uint64, CounterSet::kCounters> covered;
  /// The same for the step under way. Only its own process uses these.
  std::array<uint64, CounterSet::kCounters> covering;

  LaneSet bit() const { return LaneSet{1} << number; }
  bool is_first() const { return number == 0; }
  void wake() const;
  void request_step();
  void announce_moves();
  bool is_quiet(const CounterSet& watched) const;
};

/// Lanes take a step under one snapshot when a statement needs the views of several.
struct JointSteps {
  std::atomic<LaneSet> wanted;
  /// Those that are between steps, and wait for the rest.
  LaneSet arrived;
  /// Those that have yet to commit their part of the step under way.
  LaneSet unfinished;
  /// Counts the joint steps.
  uint64 number;
  StepRecord under_way;
  StepRecord last;
};

/// A database that has live views, or is being searched for some.
struct Database {
  /// Invalid while the entry is free. Counters are never reset, so that a commit which straddles a
  /// change of hands leaves them balanced.
  std::atomic<Oid> oid;
  std::atomic<pid_t> capture_pid;
  std::atomic<Latch*> capture_latch;
  /// Cleared before the slot goes, and with it the protection of old rows.
  std::atomic<bool> has_slot;
  /// Until then, someone waits for changes, and steps follow commits without a pause.
  std::atomic<TimestampTz> eager_until;
  /// A prepared transaction commits without raising counters. So nothing is known to be fresh
  /// until all up to the newest one that wrote a source have ended.
  std::atomic<uint64> newest_prepared;
  /// When a lane last found no free worker process.
  std::atomic<TimestampTz> no_free_worker_at;
  /// What all lanes have taken of `live_views.memory_limit`.
  std::atomic<std::size_t> memory;

  std::span<Lane> lanes;
  JointSteps joint;
  /// Broadcast after each step of any lane.
  ConditionVariable stepped;
  /// Why the workers do not run.
  Failure failure;

  std::array<WriteCounter, CounterSet::kCounters> counters;

  Lane& first_lane() const { return lanes.front(); }
  Lane& slow_lane() const { return lanes.back(); }
  LaneSet running_lanes() const;
  void wake_lanes() const;
  void request_step(LaneSet which) const;
  bool has_processes() const;
  void end_processes() const;
};

}  // namespace live_views::shared
