#include "subscribe/publisher.hpp"

#include <set>
#include <vector>

#include "catalog/live_view.hpp"
#include "subscribe/channel.hpp"
#include "subscribe/periodic_task.hpp"
#include "subscribe/upkeep.hpp"

namespace live_views::subscribe {
namespace {

/// A burst of steps is announced once in this many milliseconds.
constexpr long kAnnouncementInterval = 10;

void announce_with_cursor(Oid view, Counts counts) {
  if (!catalog::is_live_view(view)) return;
  const ChangeLog log = ChangeLog::for_reading();
  const std::optional<LogPart> last = log.last(stream_of(view));
  log.close();
  if (last) make_durable(view, last->step);
  announce(view, counts, last ? last->step : 0);
}

}  // namespace

struct Publisher::State {
  struct Changed {
    Oid view;
    Counts counts;
    std::size_t listener_counter;
    bool logged;
  };

  /// In the step under way.
  std::vector<Changed> changed;
  /// Views that were found to have no log, while `log_starts` had this value.
  std::set<Oid> unlogged;
  uint64 log_starts_seen = 0;

  /// Not yet announced, as shared memory also has it.
  std::map<Oid, Counts> unannounced;
  PeriodicTask announcing{"announce changes to live views"};

  Upkeep upkeep;
  PeriodicTask tidying{"trim the log of changes to live views"};
  uint64 start_requests_seen = 0;

  /// Returns whether the view has a log.
  bool log(Oid view, const engine::Delta& changes);
  /// Takes over what an earlier worker left unannounced.
  void inherit();
  void share_unannounced(Oid view, Counts counts) const;
  void announce_all();
};

void Publisher::State::inherit() {
  filter_streams([&](const Stream& stream) {
    if (stream.unannounced.any()) unannounced[stream.key.view] = stream.unannounced;
    return true;
  });
}

void Publisher::State::share_unannounced(Oid view, Counts counts) const {
  with_stream(view, [&](Stream& stream) { return stream.unannounced = counts; });
}

void Publisher::State::announce_all() {
  const bool committed = announcing.run([&] {
    // A queue that has been read stays full until someone asks how full it is.
    if (announcing.has_failed()) OidFunctionCall0(F_PG_NOTIFICATION_QUEUE_USAGE);
    for (const auto& [view, counts] : unannounced) announce_with_cursor(view, counts);
    return kAnnouncementInterval;
  });
  if (!committed) return;
  pg::call([&] {
    for (const auto& [view, counts] : unannounced) share_unannounced(view, {});
  });
  unannounced.clear();
}

Publisher::Publisher() : state_(std::make_unique<State>()) {
  pg::call([&] { state_->inherit(); });
}

Publisher::~Publisher() = default;

void Publisher::take_over() {
  state_->upkeep.search_soon();
  state_->tidying.repeat_after(0);
}

bool Publisher::State::log(Oid view, const engine::Delta& changes) {
  const uint64 starts = log_starts();
  if (std::exchange(log_starts_seen, starts) != starts) unlogged.clear();
  if (unlogged.contains(view)) return false;
  const ChangeLog log = ChangeLog::for_writing();
  const std::optional<LogPart> last = log.last(stream_of(view));
  if (last) {
    log.append(*last, changes);
    upkeep.note_logged(last->stream);
  } else {
    unlogged.insert(view);
  }
  log.close();
  return last.has_value();
}

void Publisher::record(Relation view, const engine::Delta& changes) {
  if (changes.empty()) return;
  const Oid oid = RelationGetRelid(view);
  pg::call([&] {
    state_->changed.push_back(
        {oid, count_rows(changes), listener_counter(channel_of(oid)), state_->log(oid, changes)});
  });
}

void Publisher::forget(Oid view) {
  std::erase_if(state_->changed,
                [&](const State::Changed& changed) { return changed.view == view; });
}

void Publisher::after_commit() {
  for (const State::Changed& changed : state_->changed) {
    if (changed.logged) bell_of(changed.view).ring();
    // Asked only now, so that whoever begins to listen later reads these changes in the view.
    if (listeners(changed.listener_counter) == 0) continue;
    Counts& counts = state_->unannounced[changed.view];
    counts += changed.counts;
    pg::call([&] { state_->share_unannounced(changed.view, counts); });
  }
  state_->changed.clear();
}

long Publisher::between_steps() {
  State& state = *state_;
  if (!state.unannounced.empty() && state.announcing.milliseconds_left() == 0) state.announce_all();

  const uint64 requests = start_requests();
  if (requests != state.start_requests_seen || state.tidying.milliseconds_left() == 0) {
    state.start_requests_seen = requests;
    const bool committed = state.tidying.run([&] { return state.upkeep.run(); });
    pg::call([&] { state.upkeep.finish(committed); });
  }

  const long pause = state.tidying.milliseconds_left();
  return state.unannounced.empty() ? pause : std::min(pause, state.announcing.milliseconds_left());
}

}  // namespace live_views::subscribe
