#include "eval/memory_limit.hpp"

#include <unistd.h>

#include <array>
#include <csignal>

#include "engine/memory.hpp"
#include "pg/guard.hpp"
#include "pg/list.hpp"
#include "shared/options.hpp"

extern "C" {
#include "commands/tablespace.h"
#include "common/file_utils.h"
#include "storage/fd.h"
#include "utils/varlena.h"
}

namespace live_views::eval {
namespace {

/// Left to itself, the signal would make the server restart all its processes.
void report_failed_page(int /*signal*/) {
  ereport(FATAL, errcode(ERRCODE_IO_ERROR),
          errmsg("could not read or write the temporary file of live views"));
}

Oid spill_tablespace = InvalidOid;
/// Empty until there is a file.
std::array<char, MAXPGPATH> spill_path{};

/// The first of `temp_tablespaces` that exists. The server itself keeps a file that outlives its
/// transaction out of those. May raise.
Oid choose_tablespace() {
  List* names = NIL;
  SplitIdentifierString(pstrdup(GetConfigOption("temp_tablespaces", false, false)), ',', &names);
  for (const char* name : pg::Each<char>(names)) {
    const Oid tablespace = *name == '\0' ? MyDatabaseTableSpace : get_tablespace_oid(name, true);
    if (OidIsValid(tablespace)) return tablespace;
  }
  return MyDatabaseTableSpace;
}

/// After a crash, the server removes the file by its prefix.
int open_spill_file() try {
  return pg::call([] {
    std::array<char, MAXPGPATH> directory{};
    TempTablespacePath(directory.data(), spill_tablespace);
    MakePGDirectory(directory.data());
    std::array<char, MAXPGPATH> path{};
    pg_snprintf(path.data(), path.size(), "%s/%s%d.live_views", directory.data(),
                PG_TEMP_FILE_PREFIX, MyProcPid);
    const int descriptor = BasicOpenFile(path.data(), O_RDWR | O_CREAT | O_TRUNC | O_CLOEXEC);
    if (descriptor < 0) {
      ereport(ERROR, errmsg("could not create temporary file \"%s\": %m", path.data()));
    }
    ReserveExternalFD();
    spill_path = path;
    on_proc_exit([](int, Datum) { unlink(spill_path.data()); }, 0);
    pqsignal(SIGBUS, report_failed_page);
    return descriptor;
  });
} catch (const pg::Error& error) {
  // With some other codes it would be taken for an error that a row has caused.
  throw pg::Error(ERRCODE_IO_ERROR, error.what());
}

}  // namespace

void apply_memory_limits() {
  if (spill_path.front() == '\0') spill_tablespace = pg::call(choose_tablespace);
  const std::size_t memory = std::size_t{1024} * shared::options.memory_limit_kb;
  const std::size_t disk = (std::size_t{1} << 20) * shared::options.disk_limit_mb;
  engine::memory_meter.limit = memory - std::min(memory, engine::heap::taken_by_others()) + disk;
  engine::heap::spill_beyond(disk == 0 ? SIZE_MAX : memory, open_spill_file);
}

}  // namespace live_views::eval
