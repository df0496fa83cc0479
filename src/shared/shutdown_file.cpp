#include "shared/shutdown_file.hpp"

#include <link.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>

#include "pg/postgres.hpp"

extern "C" {
#include "catalog/pg_control.h"
#include "common/controldata_utils.h"
#include "common/hashfn.h"
#include "storage/fd.h"
}

namespace live_views::shared {
namespace {

constexpr const char* kShutdownFile = PGSTAT_STAT_PERMANENT_DIRECTORY "/live_views.state";

/// As they were when the server started.
uint64 programs = 0;

/// An upgrade of the server, of this extension or of a library of collations can change results.
uint64 hash_loaded_programs() {
  uint64 hash = 0;
  dl_iterate_phdr(
      [](dl_phdr_info* object, std::size_t /*size*/, void* total) {
        struct stat file {};
        if (stat(*object->dlpi_name == '\0' ? my_exec_path : object->dlpi_name, &file) == 0) {
          uint64& sum = *static_cast<uint64*>(total);
          sum = hash_combine64(hash_combine64(sum, file.st_size), file.st_ctime);
        }
        return 0;
      },
      &hash);
  return hash;
}

/// Differs after any run of the cluster, since each ends in a later checkpoint. Zero unless the
/// last one was a clean shutdown.
uint64 hash_cluster_at_rest() {
  bool is_intact = false;
  ControlFileData* control = get_controlfile(DataDir, &is_intact);
  uint64 hash = 0;
  if (is_intact && control->state == DB_SHUTDOWNED) {
    hash =
        hash_combine64(hash_combine64(programs, control->system_identifier), control->checkPoint);
  }
  pfree(control);
  return hash;
}

uint64 seal(std::span<const std::byte> bytes, uint64 cluster) {
  return hash_bytes_extended(reinterpret_cast<const unsigned char*>(bytes.data()),
                             static_cast<int>(bytes.size()), cluster);
}

bool will_recover() {
  constexpr std::array kSigns = {RECOVERY_SIGNAL_FILE, STANDBY_SIGNAL_FILE, BACKUP_LABEL_FILE};
  return std::ranges::any_of(kSigns, [](const char* name) { return access(name, F_OK) == 0; });
}

}  // namespace

/// A file that is torn or lost fails its seal, so it needs no flush.
void write_shutdown_file(std::span<const std::byte> bytes) {
  const uint64 cluster = hash_cluster_at_rest();
  FILE* file = cluster == 0 ? nullptr : AllocateFile(kShutdownFile, PG_BINARY_W);
  if (file == nullptr) return;
  const uint64 hash = seal(bytes, cluster);
  if (fwrite(&hash, sizeof(hash), 1, file) == 1) fwrite(bytes.data(), 1, bytes.size(), file);
  FreeFile(file);
}

std::size_t take_shutdown_file(std::span<std::byte> room) {
  if (programs == 0) programs = hash_loaded_programs();
  FILE* file = AllocateFile(kShutdownFile, PG_BINARY_R);
  if (file == nullptr) return 0;
  uint64 hash = 0;
  const std::size_t size =
      fread(&hash, sizeof(hash), 1, file) == 1 ? fread(room.data(), 1, room.size(), file) : 0;
  FreeFile(file);
  unlink(kShutdownFile);
  const uint64 cluster = hash_cluster_at_rest();
  return cluster != 0 && !will_recover() && hash == seal(room.first(size), cluster) ? size : 0;
}

}  // namespace live_views::shared
