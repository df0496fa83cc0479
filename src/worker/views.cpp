#include "worker/views.hpp"

#include "catalog/live_view.hpp"
#include "pg/list.hpp"
#include "worker/launch/placement.hpp"

namespace live_views::worker {

void Views::advance(Step& step) {
  check_settings();
  check_catalogs(step);
  for (const Table* table : tables_.changed()) activate_readers_of(table->oid);
  // Those that this adds come later in the order, and so are visited too.
  for (const std::size_t position : active_) activate_readers_of(order_[position].view->oid());
  for (const std::size_t position : active_) order_[position].view->weigh_changes(step);
  feed_tables(step);
  watch_for_stalls(shared_counters_);
  store(step);
  merge_loaded_views();
  worker::watch_for_stalls(nullptr);
}

/// Operators are shared, so this is one turn for all views, and any new commit is another's work.
/// If it takes too long, the operator that is then running stops, and its views move.
void Views::feed_tables(Step& step) {
  uint64 blocks = 0;
  for (const std::size_t position : active_) blocks += order_[position].view->blocks_to_reload();
  watch_for_stalls(tables_.counters());
  const Turn turn(tables_.counters(), blocks);
  Turn::allow_exceptions();
  for (const std::size_t position : active_) order_[position].view->feed_tables(step);
  // The shared operators point to each other until they settle, so no view may go before that.
  shared_.scheduler.settle();
  eval::Environment::leave();
}

/// Views of one depth are written together.
void Views::store(Step& step) {
  for (auto first = active_.begin(); first != active_.end();) {
    const auto last = std::find_if(first, active_.end(), [&](std::size_t position) {
      return order_[position].depth != order_[*first].depth;
    });
    std::vector<ViewWrite*> writes;
    for (auto next = first; next != last; ++next) {
      if (ViewWrite* write = order_[*next].view->prepare(step)) writes.push_back(write);
    }
    write_views(writes, tables_, publisher_);
    for (; first != last; ++first) order_[*first].view->finish(step);
  }
}

/// A limit may have been raised. A view that waits for another attempt is active.
void Views::check_settings() {
  if (std::exchange(settings_loaded_at_, PgReloadTime) == PgReloadTime) return;
  for (const std::size_t position : active_) order_[position].view->end_backoff();
}

void Views::activate_readers_of(Oid table) {
  for (auto [reader, end] = readers_.equal_range(table); reader != end; ++reader) {
    active_.insert(reader->second);
  }
}

void Views::check_catalogs(Step& step) {
  const bool has_moves = take_arrivals(step);
  if (pending_catalog_changes().any()) {
    const CatalogChanges changes = take_catalog_changes();
    if (shared::own_lane->is_first()) find_new_views(changes, step);
    for (std::size_t position = 0; position < order_.size(); ++position) {
      order_[position].view->note_catalog_changes(changes);
      if (order_[position].view->needs_check()) active_.insert(position);
    }
  }
  if (views_.size() != order_.size()) put_in_order();
  bool rebuilt = false;
  watch_for_stalls(shared_counters_);
  for (const std::size_t position : active_) {
    rebuilt = order_[position].view->check_catalogs(step) || rebuilt;
  }
  if (!rebuilt && !has_moves) return;
  std::erase_if(views_, [&](const auto& entry) {
    const bool is_dropped = entry.second.template as<Dropped>() != nullptr;
    if (is_dropped) dropped_.push_back(entry.first);
    return is_dropped;
  });
  send_off_leavers();
  put_in_order();
}

void Views::watch_for_stalls(const shared::CounterSet& of_several) const {
  const bool can_move = views_.size() > 1 && placement::has_slow_lane();
  worker::watch_for_stalls(can_move ? &of_several : nullptr);
}

/// Returns whether any view may have to move.
bool Views::take_arrivals(Step& step) {
  if (!shared::own_lane->has_moves || !shared::own_lane->has_moves.exchange(false)) return false;
  for (const Oid view : placement::own_views()) add(view, step);
  if (shared::own_lane->is_first()) find_new_views({.relations = {}, .everything = true}, step);
  publisher_.take_over();
  return true;
}

void Views::send_off_leavers() {
  std::vector<placement::Candidate> candidates;
  for (const auto& [oid, view] : views_) {
    const bool is_new = view.definition() != nullptr && unplaced_.erase(oid) != 0;
    candidates.push_back(
        {oid, is_new ? &view.definition()->counters() : nullptr, {}, view.as<Moving>() != nullptr});
    for (const auto& table : view.tables()) {
      if (table->is_live_view) candidates.back().inner_views.push_back(table->oid);
    }
  }
  leavers_ = placement::choose_leavers(candidates);
  for (const Oid view : leavers_) views_.erase(view);
  std::erase_if(unplaced_, [&](Oid view) { return !views_.contains(view); });
}

/// Returns false if it is here already.
bool Views::add(Oid view, Step& step) {
  if (!views_.try_emplace(view, view, tables_).second) return false;
  // Its readers have heard nothing of what another lane wrote to it.
  for (auto [reader, end] = readers_.equal_range(view); reader != end; ++reader) {
    order_[reader->second].view->rebuild(step);
  }
  return true;
}

void Views::find_new_views(const CatalogChanges& changes, Step& step) {
  const auto found = [&](Oid view) {
    if (shared::is_own_view(view) && add(view, step)) unplaced_.insert(view);
  };
  if (changes.everything) {
    for (const Oid view : pg::Each<Oid>(pg::call(catalog::list_live_views))) found(view);
  }
  for (const Oid relation : changes.relations) {
    if (pg::call([&] { return catalog::is_live_view(relation); })) found(relation);
  }
}

/// A view that is not known yet, or closes a cycle, is stood in for by one that never starts.
void Views::put_in_order() {
  order_.clear();
  readers_.clear();
  active_.clear();
  constexpr int kUnderWay = -1;
  std::map<Oid, int> depths;
  const std::function<Entry(Oid)> enter = [&](Oid oid) -> Entry {
    const auto found = views_.find(oid);
    if (found == views_.end()) return {&never_live_, 0};
    const auto [known, is_new] = depths.emplace(oid, kUnderWay);
    if (!is_new && known->second == kUnderWay) return {&never_live_, 0};
    Entry entry{&found->second, is_new ? 0 : known->second};
    if (!is_new) return entry;
    std::vector<const View*> inner_views;
    for (const auto& table : entry.view->tables()) {
      if (!table->is_live_view) continue;
      const Entry inner = enter(table->oid);
      inner_views.push_back(inner.view);
      entry.depth = std::max(entry.depth, inner.depth + 1);
    }
    entry.view->set_inner_views(std::move(inner_views));
    known->second = entry.depth;
    return order_.emplace_back(entry);
  };
  for (const auto& [oid, view] : views_) enter(oid);
  std::ranges::stable_sort(order_, {}, &Entry::depth);

  shared::CounterSet watched;
  shared_counters_ = shared::CounterSet::common();
  for (std::size_t position = 0; position < order_.size(); ++position) {
    const View& view = *order_[position].view;
    if (!view.is_at_rest()) active_.insert(position);
    for (const auto& table : view.tables()) {
      readers_.emplace(table->oid, position);
      const std::size_t counter = shared::CounterSet::counter_of(table->oid);
      (watched.has(counter) ? shared_counters_ : watched).add(counter);
    }
  }
}

void Views::merge_loaded_views() {
  const auto view_at = [&](std::size_t position) { return order_[position].view; };
  if (std::ranges::any_of(active_, &View::is_out_of_step, view_at)) return;
  for (const std::size_t position : active_) {
    Operators* operators = view_at(position)->operators();
    if (operators != nullptr && operators->dataflow.wants_merge()) {
      operators->dataflow.merge_into(shared_);
    }
  }
}

void Views::publish() {
  for (const Oid view : dropped_) {
    if (const shared::View* found = shared::find_view(view)) shared::remove_view(*found);
  }
  // One may have become live again, and been passed over while this lane still had it.
  if (!dropped_.empty() && !shared::own_lane->is_first()) {
    shared::own_lane->database->first_lane().announce_moves();
  }
  dropped_.clear();
  for (const Oid view : leavers_) placement::hand_over(view);
  for (const std::size_t position : active_) {
    View& view = *order_[position].view;
    if (!view.has_news()) continue;
    shared::View* published = shared::add_view(view.oid());
    if (published == nullptr) continue;
    view.forget_news();
    published->status = view.status();
    published->failure.sqlstate = 0;
    if (const pg::Error* error = view.error()) {
      published->failure.set(error->sqlstate(), error->what(), error->hint().c_str());
    }
  }
}

void Views::clean_up(const Step& step) {
  tables_.end_step();
  if (!std::exchange(leavers_, {}).empty()) pg::call([] { shared::request_launch(MyDatabaseId); });
  std::erase_if(active_, [&](std::size_t position) { return order_[position].view->is_at_rest(); });
  if (step.clock < release_tables_at_) return;
  tables_.release_unused();
  release_tables_at_ = step.clock + milliseconds(1000);
}

const View* Views::find(Oid view) const {
  const auto found = views_.find(view);
  return found == views_.end() ? nullptr : &found->second;
}

std::map<const engine::Operator*, int> Views::count_users() const {
  std::map<const engine::Operator*, int> users;
  for (const Entry& entry : order_) {
    if (entry.view->operators() == nullptr) continue;
    for (const auto& node : entry.view->operators()->dataflow.operators()) ++users[node.get()];
  }
  return users;
}

}  // namespace live_views::worker
