#include "worker/view/dataflow.hpp"

#include "catalog/live_view.hpp"
#include "worker/step/failure.hpp"
#include "worker/step/locks.hpp"
#include "worker/view/load_plan.hpp"

namespace live_views::worker {
namespace {

/// Equal for two plans of the same operators, connected alike.
std::string structure_of(const engine::OperatorPtr& root) {
  std::map<const engine::Operator*, std::size_t> numbers;
  std::string text;
  for (const engine::OperatorPtr& node : engine::operators_under(root)) {
    numbers.emplace(node.get(), numbers.size());
    text += '{' + node->name() + ':' + node->label().signature;
    for (const auto& input : node->inputs()) text += ',' + std::to_string(numbers.at(input.get()));
  }
  return text;
}

std::vector<std::shared_ptr<Table>> heaps_for(const scan::TableSource& source,
                                              const Definition& definition) {
  if (source.partitions.empty()) return definition.heaps_of(source.relation());
  std::vector<std::shared_ptr<Table>> heaps;
  for (const Oid partition : source.partitions) {
    heaps.push_back(definition.heaps_of(partition).front());
  }
  return heaps;
}

}  // namespace

Dataflow::Dataflow(const scan::PlanParts& plan, const Definition& definition, const Step& step)
    : structure_(structure_of(plan.root)),
      result_(std::make_shared<Result>(plan.root)),
      operators_(engine::operators_under(result_)),
      clocks_(plan.clocks) {
  for (const auto& table : plan.tables) {
    sources_.push_back(std::make_shared<FedSource>(FedSource{table}));
    sources_.back()->follow(heaps_for(*table, definition), step);
    for (const auto& probe : table->probes) {
      if (!probe.expired()) probes_.push_back(probe.lock().get());
    }
    index_candidates_.insert(index_candidates_.end(), table->index_candidates.begin(),
                             table->index_candidates.end());
  }
  for (const auto& table : plan.foreign_tables) {
    table->label().signature.clear();  // Each view polls at its own times, and so shares none.
    polls_.emplace_back(*table);
  }
  for (const auto& constant : plan.constants) own_scheduler_.notify(*constant);
  std::ranges::stable_sort(sources_, {}, &FedSource::blocks);
  skip_needless_loads();
}

void Dataflow::skip_needless_loads() {
  for (const auto& fed : sources_) {
    if (is_read_from_index(operators_, *fed->source)) fed->feeds.front().skip_load();
  }
  // The largest table then counts as loaded while the join's other side is still empty.
  if (!sources_.empty() && is_only_looked_up(operators_, *sources_.back()->source)) {
    sources_.back()->feeds.front().skip_load();
    std::rotate(sources_.begin(), sources_.end() - 1, sources_.end());
  }
}

void Dataflow::defer_loads() {
  for (const auto& fed : sources_) {
    fed->is_deferred = std::ranges::none_of(fed->feeds, &Feed::skips_load) &&
                       leaves_no_state(operators_, *fed->source);
  }
}

bool Dataflow::skip_deferred_loads() {
  for (const auto& fed : sources_) {
    if (!fed->is_deferred && !std::ranges::all_of(fed->feeds, &Feed::is_loaded)) return false;
  }
  for (const auto& fed : sources_) std::ranges::for_each(fed->feeds, &Feed::assume_loaded);
  stop_deferring_loads();
  unwritten()->clear();
  return true;
}

void Dataflow::stop_deferring_loads() {
  for (const auto& fed : sources_) fed->is_deferred = false;
}

bool Dataflow::follow_partitions(const scan::PlanParts& plan, const Definition& definition,
                                 const Step& step) {
  if (structure_of(plan.root) != structure_) return false;
  std::map<std::string, const scan::TableSource*> planned;
  for (const auto& table : plan.tables) planned.emplace(table->label().signature, table.get());
  for (const auto& fed : sources_) {
    fed->follow(heaps_for(*planned.at(fed->source->label().signature), definition), step);
  }
  loaded_ = false;
  return true;
}

bool Dataflow::could_use_new_index() const {
  return std::ranges::any_of(index_candidates_, &scan::IndexCandidate::has_become_useful);
}

/// Costs are in what the executor spends on a row of a table. Taking a row back and putting its new
/// version in costs several times that, and more for each join that keeps it. A row that is kept
/// and joins nothing costs most, since the executor's plan will not even store it.
bool Dataflow::is_cheaper_to_recompute() const {
  constexpr double kLeastCost = 500'000;
  constexpr double kCostOfRemoval = 3;
  // Each run of adjacent rows starts with misses of the processor's cache, which a scan is spared.
  constexpr double kCostOfRun = 5;
  constexpr double kCostOfKeptRow = 2;
  constexpr double kCostOfIdleRow = 8;
  constexpr double kCostOfResult = 4;
  constexpr int64 kFewestRows = 20'000;
  // The rows of a table whose load was skipped have not been counted.
  constexpr int64 kFewestRowsInBlock = 20;
  if (!loaded_) return false;
  int64 removed = 0;
  int64 runs = 0;
  int64 rows = 1;
  for (const auto& fed : sources_) {
    rows += std::max(fed->source->statistics().rows,
                     kFewestRowsInBlock * static_cast<int64>(fed->blocks()));
    for (const Feed& feed : fed->feeds) {
      removed += feed.count_removals();
      runs += std::ssize(feed.table().changes);
    }
  }
  if (removed < kFewestRows) return false;
  double kept = 0;
  double joined = 0;
  for (const engine::OperatorPtr& node : operators_) {
    const auto given = static_cast<double>(node->statistics().rows);
    if (node->is_arrangement()) kept += given;
    if (node->role() == engine::Operator::Role::join) joined += given;
  }
  const double idle = std::max(kept - joined, 0.0);
  const double cost_of_removal =
      kCostOfRemoval +
      kCostOfRun * static_cast<double>(std::min(runs, removed)) / static_cast<double>(removed) +
      (kCostOfKeptRow * kept + kCostOfIdleRow * idle) / static_cast<double>(rows);
  const double recomputed =
      static_cast<double>(rows) +
      kCostOfResult * static_cast<double>(result_->inputs().front()->statistics().rows);
  const double break_even = std::max(kLeastCost, recomputed) / cost_of_removal;
  if (static_cast<double>(removed) <= break_even) return false;
  double noticed = 0;
  for (const auto& fed : sources_) {
    for (Feed& feed : fed->feeds) {
      noticed += feed.sample_noticed_share() * static_cast<double>(feed.count_removals());
    }
  }
  return noticed > break_even;
}

void Dataflow::feed_tables(Step& step) {
  if (std::exchange(load_goes_on_, false)) {
    step.shortest_load = std::min(step.shortest_load, blocks_to_load());
  }
  if (!probes_.empty()) return;
  for (const auto& fed : sources_) {
    for (Feed& feed : fed->feeds) {
      if (!feed.table().is_live_view) feed.apply_changes(step, scheduler_);
    }
  }
}

void Dataflow::settle(Step& step, const Definition& definition) {
  settled_step_ = step.number;
  if (probes_.empty()) return run(step, definition);
  settle_with_probes(step, definition);
  if (!held_) return;
  step.step_again_soon();
  for (const auto& fed : sources_) {
    for (Feed& feed : fed->feeds) feed.apply_changes(step, nullptr);
  }
}

void Dataflow::settle_with_probes(Step& step, const Definition& definition) {
  held_ = true;
  const auto error = with_short_locks([&] {
    for (scan::IndexProbe* probe : probes_) {
      const ShortLockWaits short_waits;
      const Table& table = *definition.heaps_of(probe->source().relation()).front();
      lock_for_reading(table.oid);
      lost_ = pg::call([&] { return catalog::current_file(table.oid); }) != table.file ||
              !probe->open();
      if (lost_) throw pg::Error(ERRCODE_LOCK_NOT_AVAILABLE, "a table or its index is gone");
    }
    held_ = false;
    for (const auto& fed : sources_) {
      if (fed->source->is_probed) fed->feeds.front().apply_changes(step, scheduler_);
    }
    // Without all of their changes, the operators would disagree with the indexes.
    lost_ = is_lost();
    if (!lost_ && !failure()) run(step, definition);
    lost_ = lost_ || std::ranges::any_of(probes_, &scan::IndexProbe::has_given_up);
    if (failure()) std::rethrow_exception(failure());
    for (scan::IndexProbe* probe : probes_) probe->close();
  });
  if (error && !(held_ && diagnose(*error).is_delay())) failure_ = std::make_exception_ptr(*error);
}

void Dataflow::run(Step& step, const Definition& definition) {
  for (const auto& fed : sources_) {
    for (Feed& feed : fed->feeds) feed.apply_changes(step, scheduler_);
  }
  polled_rows_ = 0;
  for (Poll& poll : polls_) polled_rows_ += poll.run(step, definition, *scheduler_);
  feed_clocks(step.clock);
  loaded_ = load(step);
  if (loaded_ || is_merged()) {
    scheduler_->settle();
    eval::Environment::leave();
  } else {
    advance();
  }
}

void Dataflow::advance() {
  scheduler_->advance();
  eval::Environment::leave();
}

void Dataflow::feed_clocks(TimestampTz time) {
  engine::RowBuilder builder;
  const auto add = [&](scan::ClockSource& clock, TimestampTz value, engine::Weight weight) {
    builder.start(1);
    builder.add(engine::Value::of_integer(value));
    clock.pending().append(builder.finish(), weight);
  };
  for (const auto& clock : clocks_) {
    if (time_ != 0) add(*clock, time_, -1);
    add(*clock, time, 1);
    scheduler_->notify(*clock);
  }
  time_ = time;
}

uint64 Dataflow::blocks_to_load() const {
  uint64 blocks = 0;
  for (const auto& fed : sources_) {
    for (const Feed& feed : fed->feeds) {
      if (!fed->is_deferred && !feed.skips_load()) blocks += feed.blocks() - feed.scanned_blocks();
    }
  }
  return blocks;
}

/// Returns whether all is loaded. A longer load than another goes on by one chunk a step.
bool Dataflow::load(Step& step) {
  const bool is_shortest = !loaded_ && blocks_to_load() <= step.shortest_load;
  if (is_shortest && step.slice_start == 0) step.slice_start = GetCurrentTimestamp();
  for (const auto& fed : sources_) {
    if (fed->is_deferred) continue;
    for (Feed& feed : fed->feeds) {
      while (!feed.is_loaded() && !feed.is_unloaded()) {
        // What is pending belongs to the blocks that were loaded before.
        advance();
        if (failure()) return false;
        const bool goes_on = feed.scan_chunk(step, *scheduler_);
        if (goes_on && is_shortest && step.has_time_left()) continue;
        load_goes_on_ = goes_on || feed.is_new(step);
        step.step_again_by(step.clock + (load_goes_on_ ? 0 : milliseconds(10)));
        return false;
      }
    }
    fed->feeds.remove_if([](const Feed& feed) { return feed.is_unloaded(); });
  }
  if (defers_loads()) step.step_again_by(step.clock + milliseconds(1));
  return !defers_loads();
}

void Dataflow::merge_into(SharedDataflow& shared) {
  std::erase_if(shared.sources, [](const auto& entry) { return entry.second.expired(); });
  for (const auto& fed : sources_) shared.sources[fed->source.get()] = fed;
  shared.operators.merge(result_);
  operators_ = engine::operators_under(result_);
  std::vector<std::shared_ptr<FedSource>> sources;
  for (const engine::OperatorPtr& node : operators_) {
    const auto found = shared.sources.find(node.get());
    if (found != shared.sources.end()) sources.emplace_back(found->second);
  }
  sources_ = std::move(sources);
  scheduler_ = &shared.scheduler;
}

bool Dataflow::has_data_errors() const {
  return std::ranges::any_of(operators_, &engine::Operator::has_data_errors);
}

std::exception_ptr Dataflow::failure() const {
  for (const engine::OperatorPtr& node : operators_) {
    if (node->failure()) return node->failure();
  }
  return failure_;
}

const Failure* Dataflow::poll_failure() const {
  const auto failed =
      std::ranges::find_if(polls_, [](const Poll& poll) { return poll.failure().has_value(); });
  return failed == polls_.end() ? nullptr : &*failed->failure();
}

uint64 Dataflow::blocks() const {
  uint64 total = 0;
  for (const auto& fed : sources_) total += fed->blocks();
  return total;
}

double Dataflow::progress() const {
  double scanned = 0;
  for (const auto& fed : sources_) {
    for (const Feed& feed : fed->feeds) scanned += feed.scanned_blocks();
  }
  return scanned / static_cast<double>(1 + blocks());
}

int64 Dataflow::rows_in(const Step& step) const {
  int64 rows = held_ ? 0 : polled_rows_;
  for (const auto& fed : sources_) {
    for (const Feed& feed : fed->feeds) rows += feed.rows_in(step);
  }
  return rows;
}

int64 Dataflow::state_bytes() const {
  int64 bytes = 0;
  for (const engine::OperatorPtr& node : operators_) {
    if (node != result_) bytes += node->statistics().state_bytes;
  }
  return bytes;
}

}  // namespace live_views::worker
