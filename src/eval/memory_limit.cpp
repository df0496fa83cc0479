#include "eval/memory_limit.hpp"

#include <unistd.h>

#include <csignal>

#include "engine/memory.hpp"
#include "pg/guard.hpp"
#include "shared/options.hpp"

extern "C" {
#include "storage/fd.h"
}

namespace live_views::eval {
namespace {

/// Left to itself, the signal would make the server restart all its processes.
void report_failed_page(int /*signal*/) {
  ereport(FATAL, errcode(ERRCODE_IO_ERROR),
          errmsg("could not read or write the temporary file of live views"));
}

/// The server removes the file when the process ends, or after a crash.
int open_spill_file() try {
  return pg::call([] {
    ReserveExternalFD();
    const int descriptor = dup(FileGetRawDesc(OpenTemporaryFile(true)));
    if (descriptor < 0) {
      ereport(ERROR, errcode_for_file_access(), errmsg("could not open a temporary file: %m"));
    }
    pqsignal(SIGBUS, report_failed_page);
    return descriptor;
  });
} catch (const pg::Error& error) {
  // The server gives it no code, so it would be taken for an error that a row has caused.
  throw pg::Error(ERRCODE_IO_ERROR, error.what());
}

}  // namespace

void apply_memory_limits() {
  const std::size_t memory = std::size_t{1024} * shared::options.memory_limit_kb;
  const std::size_t disk = (std::size_t{1} << 20) * shared::options.disk_limit_mb;
  engine::memory_meter.limit = memory - std::min(memory, engine::heap::taken_by_others()) + disk;
  engine::heap::spill_beyond(disk == 0 ? SIZE_MAX : memory, open_spill_file);
}

}  // namespace live_views::eval
