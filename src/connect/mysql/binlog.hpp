#pragma once

#include "connect/mysql/connection.hpp"
#include "connect/mysql/values.hpp"

namespace live_views::connect {

struct BinlogPosition {
  std::string file;
  std::int64_t offset = 0;

  bool is_before(const BinlogPosition& other) const;
};

/// What an event means to a reader of rows.
struct BinlogEvent {
  enum Meaning {
    kOther,  // outside a transaction, only moves the position
    kBegin,
    kBeginTwoPhase,
    kCommit,     // or the end of the first phase
    kStatement,  // `body` is its text
    kTableMap,
    kInsert,
    kUpdate,
    kDelete,
    kUnreadable,  // `body` names the setting to blame
    kGap,         // the server has lost events
  };

  Meaning meaning = kOther;
  std::uint64_t table_id = 0;
  std::string_view body = {};  // of a table map or rows: what follows the fixed fields
  unsigned collation = 0;      // of a statement: one of its client's character set, if it is known
};

/// The stream of a server's binary log, as a replica gets it.
class Binlog {
 public:
  Binlog(const cli::Arguments& arguments, const BinlogPosition& start);

  /// Waits for about a heartbeat at most. The event is valid until the next call.
  BinlogEvent next();
  /// Whether `next` would not wait.
  bool has_event() const;

  /// Just after the last event.
  const BinlogPosition& position() const { return position_; }
  /// When the current file was begun, which tells it from an earlier file of that name.
  std::int64_t file_created() const { return file_created_; }

 private:
  BinlogEvent interpret(std::uint8_t type, ByteReader body);

  MysqlConnection server_;
  BinlogPosition position_;
  std::int64_t file_created_ = 0;
  bool has_checksums_ = false;
};

struct TableMap {
  std::string_view database;
  std::string_view name;
  std::string_view layout;

  explicit TableMap(std::string_view body);
  std::vector<BinlogColumn> columns() const;
};

/// An integer of 1, 3, 4 or 9 bytes.
std::uint64_t read_packed_integer(ByteReader& input);

}  // namespace live_views::connect
