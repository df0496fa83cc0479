#include "worker/store/view_write.hpp"

#include "worker/store/view_access.hpp"

namespace live_views::worker {
namespace {

void write_view(ViewWrite& write, subscribe::Publisher& publisher) {
  if (must_give_way() || !try_to_lock_unchanged_view(write.view, RowExclusiveLock)) {
    write.failure = {view_has_changed(), Cause::lock};
    return;
  }
  const Turn turn(*write.counters, write.blocks);
  const engine::Delta& changes = write.changes->net();
  as_owner(write.view, [&](Relation view) {
    if (write.obstacle && pg::call([&] { return write.obstacle->stands(view, changes); })) {
      throw pg::Error(write.obstacle->error());
    }
    write.obstacle = nullptr;
    write.file = pg::file_of(view);
    write.stored->write(changes);
    publisher.record(view, changes);
  });
  pg::call([] {
    CommandCounterIncrement();
    GetActiveSnapshot()->curcid = GetCurrentCommandId(false);
  });
}

void note_failure(ViewWrite& write, const pg::Error& error) {
  Failure& failure = write.failure.emplace(diagnose(error));
  if (write.obstacle || (failure.cause != Cause::data && failure.cause != Cause::limit)) return;
  if (const std::optional<engine::Row> row = write.stored->refused_row()) {
    write.obstacle = std::make_shared<Obstacle>(error, *row);
  } else {
    // There is no telling when it has passed, so it gets the waits that grow.
    failure.cause = Cause::resources;
  }
}

/// After a failure, the views before it are written again by themselves. So none is written more
/// than twice, however many fail.
void write_together(std::span<ViewWrite*> writes, Tables& tables, subscribe::Publisher& publisher) {
  while (!writes.empty()) {
    std::size_t done = 0;
    Time started = GetCurrentTimestamp();
    const auto add_time = [&] {
      const Time now = GetCurrentTimestamp();
      writes[done]->took += now - std::exchange(started, now);
    };
    const auto error = pg::try_in_subtransaction([&] {
      for (; done < writes.size(); add_time(), ++done) {
        if (!writes[done]->failure) write_view(*writes[done], publisher);
      }
    });
    if (!error) break;
    add_time();
    note_failure(*writes[done], *error);
    for (const ViewWrite* write : writes.first(done + 1)) {
      write->stored->take_back();
      publisher.forget(write->view);
    }
    write_together(writes.first(done), tables, publisher);
    writes = writes.subspan(done + 1);
  }
  for (const ViewWrite* write : writes) {
    if (!write->failure) write->stored->keep(tables.changes_of(write->file));
  }
}

}  // namespace

void write_views(std::vector<ViewWrite*>& writes, Tables& tables, subscribe::Publisher& publisher) {
  std::erase_if(writes,
                [](const ViewWrite* write) { return write->failure || write->changes->empty(); });
  // In this order a failure takes least with it.
  std::ranges::sort(writes, {}, [](const ViewWrite* write) {
    return std::tuple(!write->has_failed_before, write->changes->size(), write->view);
  });
  const ShortLockWaits short_waits;
  write_together(writes, tables, publisher);
}

}  // namespace live_views::worker
