#include "connect/mysql/binlog.hpp"

#include <mariadb_rpl.h>
#include <poll.h>

#include "cli/client/signals.hpp"
#include "connect/core/upstream.hpp"
#include "connect/format/text.hpp"

namespace live_views::connect {
namespace {

constexpr std::uint8_t kTransactionPayloadEvent = 40;
constexpr std::uint8_t kSecondHeartbeatEvent = 41;
constexpr std::size_t kChecksumSize = 4;

/// Both servers write a statement's variables in one order, and only these before its collations.
unsigned read_client_collation(ByteReader variables) {
  enum Code { kFlags = 0, kSqlMode = 1, kAutoIncrement = 3, kCharset = 4, kCatalog = 6 };
  while (!variables.empty()) {
    switch (variables.byte()) {
      case kFlags:
      case kAutoIncrement: variables.take(4); break;
      case kSqlMode: variables.take(8); break;
      case kCatalog: variables.take(variables.byte()); break;
      case kCharset: return variables.little_endian(2);
      default: return 0;
    }
  }
  return 0;
}

/// `extra_size` is of what the event has in its fixed fields, beyond a query's.
BinlogEvent interpret_query(ByteReader body, std::size_t extra_size = 0) {
  body.take(8);
  std::size_t database_size = body.byte();
  body.take(2);
  std::size_t variables_size = body.little_endian(2);
  body.take(extra_size);
  ByteReader variables(body.take(variables_size));
  body.take(database_size + 1);
  std::string_view text = body.rest();
  if (text == "BEGIN") return {BinlogEvent::kBegin};
  if (text == "COMMIT") return {BinlogEvent::kCommit};
  return {text.starts_with("XA START") ? BinlogEvent::kBeginTwoPhase : BinlogEvent::kStatement, 0,
          text, read_client_collation(variables)};
}

BinlogEvent interpret_rows(BinlogEvent::Meaning meaning, ByteReader body, bool has_extra_data) {
  std::uint64_t table_id = body.little_endian(6);
  body.take(2);
  if (has_extra_data) body.take(body.little_endian(2) - 2);
  return {meaning, table_id, body.rest()};
}

}  // namespace

bool BinlogPosition::is_before(const BinlogPosition& other) const {
  if (file == other.file) return offset < other.offset;
  return std::pair(file.size(), file) < std::pair(other.file.size(), other.file);
}

Binlog::Binlog(const cli::Arguments& arguments, const BinlogPosition& start)
    : server_(arguments), position_(start) {
  server_.query(
      "SET @master_binlog_checksum = @@global.binlog_checksum,"
      " @source_binlog_checksum = @@global.binlog_checksum, @mariadb_slave_capability = 4,"
      " @master_heartbeat_period = 200000000, @source_heartbeat_period = 200000000");
  has_checksums_ = server_.query("SELECT @master_binlog_checksum")[0][0] != "NONE";
  // A server drops a replica when another comes with its number, so ours is unique to the session.
  unsigned replica = arguments.integer(
      "server-id", 0xF0000000 | mysql_thread_id(server_.get()) % 0x10000000, 1, 0xFFFFFFFF);
  std::unique_ptr<MARIADB_RPL, void (*)(MARIADB_RPL*)> request(mariadb_rpl_init(server_.get()),
                                                               mariadb_rpl_close);
  if (!request) server_.fail();
  mariadb_rpl_optionsv(request.get(), MARIADB_RPL_FILENAME, start.file.c_str(), start.file.size());
  mariadb_rpl_optionsv(request.get(), MARIADB_RPL_START, static_cast<unsigned long>(start.offset));
  mariadb_rpl_optionsv(request.get(), MARIADB_RPL_SERVER_ID, replica);
  if (mariadb_rpl_open(request.get()) != 0) server_.fail();
}

bool Binlog::has_event() const {
  pollfd socket{mysql_get_socket(server_.get()), POLLIN, 0};
  return poll(&socket, 1, 0) > 0;
}

BinlogEvent Binlog::next() {
  cli::check_for_stop();
  unsigned long size = mysql_net_read_packet(server_.get());
  if (size == packet_error) server_.fail();
  ByteReader packet({reinterpret_cast<const char*>(server_.get()->net.read_pos), size});
  if (packet.byte() != 0) throw UpstreamLost("MySQL ended the stream of its binary log");
  std::int64_t time = packet.little_endian(4);
  std::uint8_t type = packet.byte();
  packet.take(8);  // the server's number and the event's size
  std::int64_t end = packet.little_endian(4);
  bool is_artificial = packet.little_endian(2) & LOG_EVENT_ARTIFICIAL_F;
  std::string_view body = packet.rest();
  if (type == FORMAT_DESCRIPTION_EVENT) {
    file_created_ = time;
    has_checksums_ = body.at(body.size() - kChecksumSize - 1) != 0;
  }
  if (type == HEARTBEAT_LOG_EVENT || type == kSecondHeartbeatEvent) return {};
  if (!is_artificial && end != 0) {
    // Events tell only 32 bits of their ends, and one transaction can take a file beyond that.
    auto wrapped_step = static_cast<std::int32_t>(end - position_.offset);
    position_.offset = std::max({position_.offset, end, position_.offset + wrapped_step});
  }
  return interpret(type, ByteReader(body.substr(0, body.size() - has_checksums_ * kChecksumSize)));
}

BinlogEvent Binlog::interpret(std::uint8_t type, ByteReader body) {
  switch (type) {
    case ROTATE_EVENT:
      position_.offset = body.little_endian(8);
      if (position_.file != body.rest()) file_created_ = 0;
      position_.file = body.rest();
      return {};
    case GTID_EVENT: {  // MariaDB's takes the place of BEGIN.
      body.take(12);
      std::uint8_t flags = body.byte();
      if (flags & FL_PREPARED_XA) return {BinlogEvent::kBeginTwoPhase};
      return {flags & FL_STANDALONE ? BinlogEvent::kOther : BinlogEvent::kBegin};
    }
    case QUERY_EVENT: return interpret_query(body);
    case EXECUTE_LOAD_QUERY_EVENT: return interpret_query(body, 13);
    case XID_EVENT: return {BinlogEvent::kCommit};
    // MySQL logs XA COMMIT ... ONE PHASE as a preparation with a flag.
    case XA_PREPARE_LOG_EVENT: return {BinlogEvent::kCommit, 0, body.byte() ? "XA COMMIT" : ""};
    case TABLE_MAP_EVENT: return interpret_rows(BinlogEvent::kTableMap, body, false);
    case WRITE_ROWS_EVENT_V1:
    case WRITE_ROWS_EVENT:
      return interpret_rows(BinlogEvent::kInsert, body, type == WRITE_ROWS_EVENT);
    case UPDATE_ROWS_EVENT_V1:
    case UPDATE_ROWS_EVENT:
      return interpret_rows(BinlogEvent::kUpdate, body, type == UPDATE_ROWS_EVENT);
    case DELETE_ROWS_EVENT_V1:
    case DELETE_ROWS_EVENT:
      return interpret_rows(BinlogEvent::kDelete, body, type == DELETE_ROWS_EVENT);
    case INCIDENT_EVENT: return {BinlogEvent::kGap};
    case PARTIAL_UPDATE_ROWS_EVENT:
      return {BinlogEvent::kUnreadable, body.little_endian(6), "binlog_row_value_options"};
    case kTransactionPayloadEvent:
      return {BinlogEvent::kUnreadable, 0, "binlog_transaction_compression"};
    default:
      bool is_compressed = type >= QUERY_COMPRESSED_EVENT && type <= DELETE_ROWS_COMPRESSED_EVENT;
      return is_compressed ? BinlogEvent{BinlogEvent::kUnreadable, 0, "log_bin_compress"}
                           : BinlogEvent{};
  }
}

std::uint64_t read_packed_integer(ByteReader& input) {
  std::uint8_t first = input.byte();
  return first < 252 ? first : input.little_endian(first == 252 ? 2 : first == 253 ? 3 : 8);
}

TableMap::TableMap(std::string_view body) {
  ByteReader input(body);
  for (std::string_view* part : {&database, &name}) {
    *part = input.take(input.byte());
    input.take(1);
  }
  layout = input.rest();
}

std::vector<BinlogColumn> TableMap::columns() const {
  ByteReader input(layout);
  std::string_view types = input.take(read_packed_integer(input));
  ByteReader metadata(input.take(read_packed_integer(input)));
  std::vector<BinlogColumn> columns;
  columns.reserve(types.size());
  for (char type : types) columns.push_back(BinlogColumn::read(type, metadata));
  return columns;
}

}  // namespace live_views::connect
