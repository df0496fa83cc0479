#include "worker/dataflow.hpp"

#include "eval/environment.hpp"

namespace live_views::worker {
namespace {

BlockNumber count_blocks(Oid table) {
  return pg::call([&] {
    Relation relation = table_open(table, NoLock);
    const BlockNumber blocks = RelationGetNumberOfBlocks(relation);
    table_close(relation, NoLock);
    return blocks;
  });
}

}  // namespace

Dataflow::Dataflow(engine::OperatorPtr root, const Definition& definition)
    : result_(std::make_shared<Result>(std::move(root))),
      operators_(engine::operators_under(result_)) {
  for (const engine::OperatorPtr& node : operators_) {
    if (auto source = std::dynamic_pointer_cast<plan::TableSource>(node)) {
      const Oid table = source->relation();
      feeds_.push_back(
          std::make_shared<Feed>(source, definition.table(table), count_blocks(table)));
    } else if (auto clock = std::dynamic_pointer_cast<plan::ClockSource>(node)) {
      // A clock of its own for each view costs only the sharing of the operators above it.
      clock->label().signature.clear();
      clocks_.push_back(clock.get());
    } else if (auto* constants = dynamic_cast<engine::Source*>(node.get())) {
      own_scheduler_.notify(*constants);
    }
  }
  std::ranges::stable_sort(feeds_, {}, &Feed::blocks);
}

void Dataflow::feed_tables(Step& step) {
  for (const auto& feed : feeds_) {
    if (!feed->table().is_live_view) feed->apply_changes(step, *scheduler_);
  }
}

void Dataflow::settle(Step& step) {
  for (const auto& feed : feeds_) feed->apply_changes(step, *scheduler_);
  feed_clocks(step.clock);
  load(step);
  loaded_ = std::ranges::all_of(feeds_, &Feed::is_loaded);
  if (loaded_) {
    scheduler_->settle();
  } else {
    scheduler_->advance();
  }
  eval::Environment::leave();
}

void Dataflow::feed_clocks(TimestampTz time) {
  engine::RowBuilder builder;
  const auto add = [&](plan::ClockSource& clock, TimestampTz value, engine::Weight weight) {
    builder.start(1);
    builder.add(engine::Value::of_integer(value));
    clock.pending().append(builder.finish(), weight);
  };
  for (plan::ClockSource* clock : clocks_) {
    if (time_ != 0) add(*clock, time_, -1);
    add(*clock, time, 1);
    scheduler_->notify(*clock);
  }
  time_ = time;
}

void Dataflow::load(Step& step) {
  for (const auto& feed : feeds_) {
    while (!feed->is_loaded()) {
      if (failure()) return;
      if (!feed->load_chunk(*scheduler_)) return step.step_again_soon();
      if (!step.has_time_left()) return step.step_again_by(step.clock);
    }
  }
}

void Dataflow::merge_into(SharedDataflow& shared) {
  std::erase_if(shared.feeds, [](const auto& entry) { return entry.second.expired(); });
  for (const auto& feed : feeds_) shared.feeds[&feed->source()] = feed;
  shared.operators.merge(result_);
  operators_ = engine::operators_under(result_);
  std::vector<std::shared_ptr<Feed>> feeds;
  for (const engine::OperatorPtr& node : operators_) {
    if (const auto* source = dynamic_cast<plan::TableSource*>(node.get())) {
      feeds.emplace_back(shared.feeds.at(source));
    }
  }
  feeds_ = std::move(feeds);
  scheduler_ = &shared.scheduler;
}

bool Dataflow::is_behind() const { return std::ranges::any_of(feeds_, &Feed::is_behind); }

bool Dataflow::is_lost() const { return std::ranges::any_of(feeds_, &Feed::is_lost); }

bool Dataflow::has_data_errors() const {
  return std::ranges::any_of(operators_, &engine::Operator::has_data_errors);
}

std::exception_ptr Dataflow::failure() const {
  for (const engine::OperatorPtr& node : operators_) {
    if (node->failure()) return node->failure();
  }
  return nullptr;
}

double Dataflow::progress() const {
  double loaded = 0;
  double total = 1;
  for (const auto& feed : feeds_) {
    loaded += feed->loaded_blocks();
    total += feed->blocks();
  }
  return loaded / total;
}

int64 Dataflow::rows_in(const Step& step) const {
  int64 rows = 0;
  for (const auto& feed : feeds_) rows += feed->rows_in(step);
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
