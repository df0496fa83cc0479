#include "subscribe/upkeep.hpp"

#include "catalog/live_view.hpp"
#include "pg/list.hpp"
#include "shared/state.hpp"
#include "subscribe/options.hpp"
#include "subscribe/streams.hpp"
#include "subscribe/subscription_table.hpp"

namespace live_views::subscribe {
namespace {

constexpr long kPauseWithoutLogs = 10'000;
constexpr long kPauseBetweenSearches = 60'000;
constexpr long kPauseWithLogs = 1000;
constexpr long kPauseBetweenBatches = 10;
/// Steps wait meanwhile, so old parts go a few milliseconds' worth at a time.
constexpr int kPartsInBatch = 2000;

TimestampTz retention_start(TimestampTz now) {
  return now - options.log_retention_seconds * USECS_PER_SEC;
}

/// The earliest step after which a named subscription can still go on.
std::optional<Step> earliest_acknowledged(const List* subscriptions, const LogPart& oldest) {
  std::optional<Step> earliest;
  for (const auto* subscription : pg::Each<Subscription>(subscriptions)) {
    const auto [stream, step, shape] = subscription->cursor;
    if (stream != oldest.stream) continue;
    if (step < (oldest.part == 0 ? oldest.previous_step : oldest.step)) continue;
    earliest = std::min(step, earliest.value_or(step));
  }
  return earliest;
}

}  // namespace

long Upkeep::run() {
  started_.clear();
  trimmed_now_.clear();
  pause_ = kPauseWithoutLogs;
  now_ = GetCurrentTimestamp();
  // The extension is being dropped.
  if (!OidIsValid(catalog::OwnTable::find(ChangeLog::kTable))) return pause_;

  const ChangeLog log = ChangeLog::for_writing();
  start_wanted_logs(log);
  if (now_ >= next_search_) find_unknown_logs(log);
  const List* subscriptions = trimmed_.empty() ? NIL : all_subscriptions();
  for (const auto& [stream, trimmed] : trimmed_) {
    const Oid view = is_local(stream) ? view_of(stream) : InvalidOid;
    if (!shared::is_own_view(view)) continue;
    run_again_within(kPauseWithLogs);
    trimmed_now_[stream] = trimmed;
    if (!OidIsValid(view) || ConditionalLockRelationOid(view, RowExclusiveLock)) {
      trim(log, stream, subscriptions);
    }
  }
  log.close();
  forget_idle_streams();
  return pause_;
}

void Upkeep::start_wanted_logs(const ChangeLog& log) {
  List* wanted = NIL;
  filter_streams([&](Stream& stream) {
    if (stream.wanted) wanted = lappend_oid(wanted, stream.key.view);
    stream.wanted = false;
    return true;
  });
  // A subscriber whose view is locked asks again.
  for (const Oid view : pg::Each<Oid>(wanted)) {
    if (!ConditionalLockRelationOid(view, RowExclusiveLock)) continue;
    if (!catalog::is_live_view(view) || !log.start(stream_of(view))) continue;
    note_logged(stream_of(view));
    started_.push_back(view);
  }
}

/// Those of an earlier worker, of a user's transaction, or of the database that this one copies.
void Upkeep::find_unknown_logs(const ChangeLog& log) {
  for (auto stream = log.stream_before({}); stream; stream = log.stream_before(stream)) {
    if (*stream != read::kStreamOfNotices) note_logged(*stream);
  }
  next_search_ = TimestampTzPlusMilliseconds(now_, kPauseBetweenSearches);
}

void Upkeep::trim(const ChangeLog& log, StreamId stream, const List* subscriptions) {
  Step& trimmed = trimmed_now_[stream];
  std::optional<LogPart> oldest = log.first_after(stream, trimmed);
  // The log was started anew, by a clock that has been set back.
  if (!oldest) oldest = log.first_after(stream, trimmed = 0);
  const std::optional<LogPart> last = log.last(stream);
  if (!oldest || !last) {
    trimmed_now_.erase(stream);
    return;
  }

  const std::optional<Step> subscription = earliest_acknowledged(subscriptions, *oldest);
  const TimestampTz horizon = retention_start(now_);
  // The time for which the server was down is not held against a subscriber.
  bool has_aged = false;
  bool ending = true;
  if (is_local(stream) && catalog::is_live_view(view_of(stream))) {
    ending = with_stream(view_of(stream), [&](Stream& shared) {
      has_aged = shared.known_since < horizon;
      return shared.ending = !subscription && shared.last_read < horizon;
    });
  }
  const Step unneeded = has_aged ? std::min(horizon, subscription.value_or(horizon)) : 0;
  const int64 first_kept_byte = last->bytes_after - int64{options.max_log_size_kb} * 1024;

  int removed = 0;
  log.for_each_after(stream, trimmed, [&](const LogPart& part) {
    const bool is_last = part.step == last->step && part.part == last->part;
    // These go without limit, so that no rate of changes outruns the cap.
    const bool over_cap = part.bytes_before < first_kept_byte && part.step != last->step;
    if (!over_cap && !ending && (is_last || part.step > unneeded)) return false;
    if (!over_cap && ++removed > kPartsInBatch) {
      run_again_within(kPauseBetweenBatches);
      return false;
    }
    log.remove(part);
    trimmed = part.step - 1;
    return true;
  });
}

/// An entry without a log holds nothing that cannot be made again.
void Upkeep::forget_idle_streams() const {
  filter_streams([&](const Stream& stream) {
    return stream.wanted || stream.unannounced.any() ||
           trimmed_now_.contains(stream_of(stream.key.view));
  });
}

void Upkeep::finish(bool committed) {
  if (committed) trimmed_.swap(trimmed_now_);
  filter_streams([](Stream& stream) {
    stream.ending = false;
    return true;
  });
  for (const Oid view : started_) bell_of(view).ring();
}

}  // namespace live_views::subscribe
