#include "shared/vouchers.hpp"

#include <new>
#include <utility>

#include "shared/options.hpp"
#include "shared/shutdown_file.hpp"

extern "C" {
#include "storage/shmem.h"
}

namespace live_views::shared {
namespace {

/// Vouchers follow it, and belong to `lock()`.
struct VoucherList {
  std::atomic<std::size_t> count;

  Voucher* first() { return reinterpret_cast<Voucher*>(this + 1); }
  std::span<Voucher> all() { return {first(), count}; }
};

shmem_request_hook_type next_voucher_request = nullptr;
shmem_startup_hook_type next_voucher_startup = nullptr;
VoucherList* vouchers = nullptr;

std::size_t voucher_bytes() { return sizeof(VoucherList) + options.max_views * sizeof(Voucher); }

void request_vouchers() {
  if (next_voucher_request != nullptr) next_voucher_request();
  RequestAddinShmemSpace(voucher_bytes());
}

/// In the postmaster, once all other processes have ended.
void save_vouchers(int code, Datum /*argument*/) {
  if (code == 0 && vouchers->count > 0) write_shutdown_file(std::as_bytes(vouchers->all()));
}

void attach_vouchers() {
  if (next_voucher_startup != nullptr) next_voucher_startup();
  bool found = false;
  LWLockAcquire(AddinShmemInitLock, LW_EXCLUSIVE);
  void* memory = ShmemInitStruct("live_views vouchers", voucher_bytes(), &found);
  vouchers = found ? static_cast<VoucherList*>(memory) : new (memory) VoucherList();
  LWLockRelease(AddinShmemInitLock);
  if (found || !IsPostmasterEnvironment) return;
  const std::span room(vouchers->first(), options.max_views);
  vouchers->count = take_shutdown_file(std::as_writable_bytes(room)) / sizeof(Voucher);
  on_shmem_exit(save_vouchers, 0);
}

template <class Test>
void remove_vouchers(Test test) {
  const std::span<Voucher> all = vouchers->all();
  vouchers->count = std::remove_if(all.begin(), all.end(), test) - all.begin();
}

auto is_for(Oid view) {
  return [view](const Voucher& each) { return each.database == MyDatabaseId && each.view == view; };
}

template <class Test>
std::optional<Voucher> first_voucher(Test test) {
  if (vouchers->count == 0) return std::nullopt;
  LWLockAcquire(lock(), LW_SHARED);
  const std::span<Voucher> all = vouchers->all();
  const auto found = std::ranges::find_if(all, test);
  const auto voucher = found == all.end() ? std::nullopt : std::optional(*found);
  LWLockRelease(lock());
  return voucher;
}

template <class Test>
void destroy_vouchers(Test test) {
  if (!first_voucher(test)) return;
  LWLockAcquire(lock(), LW_EXCLUSIVE);
  remove_vouchers(test);
  LWLockRelease(lock());
}

}  // namespace

void install_vouchers() {
  next_voucher_request = std::exchange(shmem_request_hook, request_vouchers);
  next_voucher_startup = std::exchange(shmem_startup_hook, attach_vouchers);
}

/// A commit raises its counters and then looks for vouchers. This does the two in the other order,
/// so that one of them sees the other.
void leave_voucher(const View& view, const Lane& lane) {
  const ViewStatus& status = view.status;
  if (status.phase != Phase::live || !status.depends_only_on_tables) return;
  remove_vouchers(is_for(view.key.view));
  if (std::cmp_equal(vouchers->count.load(), options.max_views)) return;
  vouchers->first()[vouchers->count] = {view.key.database, view.key.view, status.fingerprint,
                                        status.has_no_failing_rows, status.counters};
  ++vouchers->count;
  CounterSet counters = status.counters;
  counters.add(CounterSet::kCatalog);
  if (!lane.is_quiet(counters)) --vouchers->count;
}

/// DDL in one database can drop another, and make a new one in its place.
void void_vouchers(bool ran_ddl, CounterSet (*written)()) {
  if (vouchers->count == 0) return;
  const CounterSet tables = written();
  destroy_vouchers([&](const Voucher& each) {
    return ran_ddl || (each.database == MyDatabaseId && each.counters.overlaps(tables));
  });
}

std::optional<Voucher> find_voucher(Oid view) { return first_voucher(is_for(view)); }

void discard_voucher(Oid view) { destroy_vouchers(is_for(view)); }

}  // namespace live_views::shared
