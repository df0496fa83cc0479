#pragma once

// What each dataflow worker and the capture worker say to each other, over two message queues in
// one segment of shared memory.
//
// A change is the TID of a row and not its contents. The dataflow worker reads both versions from
// the heap, where the slot's xmin keeps them. So capture needs neither locks nor catalogs, TOAST is
// never decoded, and a bulk change takes a few bytes a page.

#include <array>
#include <vector>

#include "pg/compat.hpp"

extern "C" {
#include "storage/shm_mq.h"
#include "storage/sinval.h"
}

namespace live_views::capture {

/// `count` changes of one kind to neighbouring rows. An insert has no old TID and a delete no new
/// one: their block is invalid.
struct RowRun {
  pg::FileId file;
  TransactionId transaction;
  BlockNumber old_block;
  BlockNumber new_block;
  OffsetNumber old_offset;
  OffsetNumber new_offset;
  uint32 count;

  static RowRun of(pg::FileId file, const ItemPointerData* old_tid,
                   const ItemPointerData* new_tid) {
    RowRun run{file, InvalidTransactionId, InvalidBlockNumber, InvalidBlockNumber, 0, 0, 1};
    if (old_tid != nullptr) {
      run.old_block = ItemPointerGetBlockNumberNoCheck(old_tid);
      run.old_offset = old_tid->ip_posid;
    }
    if (new_tid != nullptr) {
      run.new_block = ItemPointerGetBlockNumberNoCheck(new_tid);
      run.new_offset = new_tid->ip_posid;
    }
    return run;
  }

  /// Takes in `next`, if that continues this run.
  bool absorb(const RowRun& next) {
    const bool continues =
        file == next.file && old_block == next.old_block && new_block == next.new_block &&
        (old_block == InvalidBlockNumber || old_offset + count == next.old_offset) &&
        (new_block == InvalidBlockNumber || new_offset + count == next.new_offset);
    if (continues) count += next.count;
    return continues;
  }
};

inline void append_run(std::vector<RowRun>& runs, const RowRun& run) {
  if (runs.empty() || !runs.back().absorb(run)) runs.push_back(run);
}

/// One of the cache invalidations of a transaction that changed catalogs.
struct Invalidation {
  TransactionId transaction;
  SharedInvalidationMessage message;
};

struct Request {
  enum class Kind : uint64 { watch, unwatch, decode } kind;
  /// A file, or the position in the WAL to decode up to. It has been flushed.
  uint64 argument;
};

/// A reply is this word and an array. The position follows all commits before it, and the first
/// one says that decoding has started.
enum class Reply : uint64 { rows, invalidations, overflows, position };

inline constexpr std::size_t kRequestQueueSize = std::size_t{16} * 1024;
inline constexpr std::size_t kReplyQueueSize = std::size_t{512} * 1024;

struct Segment {
  Oid database;
  alignas(MAXIMUM_ALIGNOF) std::array<char, kRequestQueueSize> requests;
  alignas(MAXIMUM_ALIGNOF) std::array<char, kReplyQueueSize> replies;
};

}  // namespace live_views::capture
