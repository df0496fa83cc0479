#pragma once

#include <utility>

#include "pg/postgres.hpp"

extern "C" {
#include "storage/shmem.h"
}

namespace live_views::pg {

/// Has the server call `request` as it sizes its shared memory, and `attach` once that exists,
/// under the lock for adding to it. Called while the library is loaded.
template <void (*request)(), void (*attach)()>
void reserve_shared_memory() {
  static const shmem_request_hook_type kNextRequest = std::exchange(shmem_request_hook, [] {
    if (kNextRequest != nullptr) kNextRequest();
    request();
  });
  static const shmem_startup_hook_type kNextStartup = std::exchange(shmem_startup_hook, [] {
    if (kNextStartup != nullptr) kNextStartup();
    LWLockAcquire(AddinShmemInitLock, LW_EXCLUSIVE);
    attach();
    LWLockRelease(AddinShmemInitLock);
  });
}

}  // namespace live_views::pg
