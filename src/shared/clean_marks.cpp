#include "shared/clean_marks.hpp"

#include <new>

#include "pg/shared_memory.hpp"
#include "shared/options.hpp"
#include "shared/shutdown_file.hpp"

namespace live_views::shared {
namespace {

/// Marks follow it, and belong to `lock()`.
struct MarkList {
  std::atomic<std::size_t> count;

  CleanMark* first() { return reinterpret_cast<CleanMark*>(this + 1); }
  std::span<CleanMark> all() { return {first(), count}; }
};

MarkList* marks = nullptr;

std::size_t mark_bytes() { return sizeof(MarkList) + options.max_views * sizeof(CleanMark); }

void request_marks() { RequestAddinShmemSpace(mark_bytes()); }

/// In the postmaster, once all other processes have ended.
void save_marks(int code, Datum /*argument*/) {
  if (code == 0 && marks->count > 0) write_shutdown_file(std::as_bytes(marks->all()));
}

void attach_marks() {
  bool found = false;
  void* memory = ShmemInitStruct("live_views clean marks", mark_bytes(), &found);
  marks = found ? static_cast<MarkList*>(memory) : new (memory) MarkList();
  if (found || !IsPostmasterEnvironment) return;
  const std::span room(marks->first(), options.max_views);
  marks->count = take_shutdown_file(std::as_writable_bytes(room)) / sizeof(CleanMark);
  on_shmem_exit(save_marks, 0);
}

template <class Test>
void remove_marks(Test test) {
  const std::span<CleanMark> all = marks->all();
  marks->count = std::remove_if(all.begin(), all.end(), test) - all.begin();
}

auto is_for(Oid view) {
  return
      [view](const CleanMark& each) { return each.database == MyDatabaseId && each.view == view; };
}

template <class Test>
std::optional<CleanMark> first_mark(Test test) {
  if (marks->count == 0) return std::nullopt;
  LWLockAcquire(lock(), LW_SHARED);
  const std::span<CleanMark> all = marks->all();
  const auto found = std::ranges::find_if(all, test);
  const auto mark = found == all.end() ? std::nullopt : std::optional(*found);
  LWLockRelease(lock());
  return mark;
}

template <class Test>
void destroy_marks(Test test) {
  if (!first_mark(test)) return;
  LWLockAcquire(lock(), LW_EXCLUSIVE);
  remove_marks(test);
  LWLockRelease(lock());
}

}  // namespace

void install_clean_marks() { pg::reserve_shared_memory<request_marks, attach_marks>(); }

/// A commit raises its counters and then looks for marks. This does the two in the other order,
/// so that one of them sees the other.
void leave_clean_mark(const View& view, const Lane& lane) {
  const ViewStatus& status = view.status;
  if (status.phase != Phase::live || !status.depends_only_on_tables) return;
  remove_marks(is_for(view.key.view));
  if (std::cmp_equal(marks->count.load(), options.max_views)) return;
  marks->first()[marks->count] = {view.key.database, view.key.view, status.fingerprint,
                                  status.has_no_failing_rows, status.counters};
  ++marks->count;
  CounterSet counters = status.counters;
  counters.add(CounterSet::kCatalog);
  if (!lane.is_quiet(counters)) --marks->count;
}

/// DDL in one database can drop another, and make a new one in its place.
void destroy_clean_marks(bool ran_ddl, CounterSet (*written)()) {
  if (marks->count == 0) return;
  const CounterSet tables = written();
  destroy_marks([&](const CleanMark& each) {
    return ran_ddl || (each.database == MyDatabaseId && each.counters.overlaps(tables));
  });
}

std::optional<CleanMark> find_clean_mark(Oid view) { return first_mark(is_for(view)); }

void discard_clean_mark(Oid view) { destroy_marks(is_for(view)); }

}  // namespace live_views::shared
