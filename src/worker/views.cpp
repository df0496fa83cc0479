#include "worker/views.hpp"

#include "catalog/live_view.hpp"
#include "pg/list.hpp"

namespace live_views::worker {

void Views::advance(Step& step) {
  examine(step);
  for (const Entry& entry : order_) entry.view->feed_tables(step);
  // The shared operators point to each other until they settle, so no view may go before that.
  shared_.scheduler.settle();
  eval::Environment::leave();
  for (const Entry& entry : order_) entry.view->finish(step, entry.inner_views);
  merge_loaded_views();
}

void Views::examine(Step& step) {
  if (pending_catalog_changes().any()) {
    const CatalogChanges changes = take_catalog_changes();
    for (const Entry& entry : order_) entry.view->note_catalog_changes(changes);
    find_new_views(changes);
  }
  bool rebuilt = views_.size() != order_.size();
  for (auto& [oid, view] : views_) rebuilt = view.examine(step) || rebuilt;
  if (!rebuilt) return;
  std::erase_if(views_, [&](const auto& entry) {
    if (entry.second.is_dropped()) dropped_.push_back(entry.first);
    return entry.second.is_dropped();
  });
  put_in_order();
}

void Views::find_new_views(const CatalogChanges& changes) {
  const auto add = [&](Oid view) { views_.try_emplace(view, view, tables_, publisher_); };
  if (changes.everything) {
    for (const Oid view : pg::Each<Oid>(pg::call(catalog::list_live_views))) add(view);
  }
  for (const Oid relation : changes.relations) {
    if (pg::call([&] { return catalog::is_live_view(relation); })) add(relation);
  }
}

/// A view that is not known yet, or closes a cycle, is stood in for by one that never starts.
void Views::put_in_order() {
  order_.clear();
  std::map<Oid, bool> placed;
  const std::function<View*(Oid)> place = [&](Oid oid) -> View* {
    const auto found = views_.find(oid);
    if (found == views_.end()) return &never_live_;
    const auto [mark, is_new] = placed.emplace(oid, false);
    if (!is_new) return mark->second ? &found->second : &never_live_;
    Entry entry{&found->second, {}};
    for (const Oid inner : entry.view->inner_views()) entry.inner_views.push_back(place(inner));
    order_.push_back(std::move(entry));
    mark->second = true;
    return &found->second;
  };
  for (const auto& [oid, view] : views_) place(oid);
}

void Views::merge_loaded_views() {
  if (std::ranges::none_of(order_, &View::wants_merge, &Entry::view) ||
      std::ranges::any_of(order_, &View::is_out_of_step, &Entry::view)) {
    return;
  }
  for (const Entry& entry : order_) {
    if (entry.view->wants_merge()) entry.view->merge_into(shared_);
  }
}

void Views::publish() {
  for (const Oid view : dropped_) shared::remove_view(view);
  dropped_.clear();
  for (const Entry& entry : order_) {
    View& view = *entry.view;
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
    if (entry.view->dataflow() == nullptr) continue;
    for (const engine::OperatorPtr& node : entry.view->dataflow()->operators()) ++users[node.get()];
  }
  return users;
}

}  // namespace live_views::worker
