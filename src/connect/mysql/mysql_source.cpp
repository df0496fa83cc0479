// A snapshot, and then the binary log from that snapshot's position. The source commits only
// between upstream transactions. Whatever the logged rows cannot express leads to a new snapshot.
#include <mysqld_error.h>
#include <zlib.h>

#include <algorithm>

#include "cli/client/text.hpp"
#include "connect/commands.hpp"
#include "connect/core/options.hpp"
#include "connect/format/json.hpp"
#include "connect/format/text.hpp"
#include "connect/mysql/mirror.hpp"
#include "connect/mysql/statement.hpp"

namespace live_views::connect {
namespace {

constexpr std::pair<const char*, const char*> kRequiredSettings[] = {
    {"log_bin", "ON"},
    {"binlog_format", "ROW"},
    {"binlog_row_image", "FULL"},
    {"binlog_row_value_options", ""},
    {"log_bin_compress", "OFF"},
    {"binlog_transaction_compression", "OFF"}};

class MysqlSource {
 public:
  MysqlSource(Source& source, const cli::Arguments& arguments)
      : source_(source), arguments_(arguments), control_(arguments) {
    source.note_contact();
    check_server();
    for (const std::string& operand : arguments.operands()) {
      std::size_t dot = operand.find('.');
      std::size_t equals = operand.find('=');
      if (dot >= equals)
        throw cli::UsageError(excerpt(operand) + " is not of the form DATABASE.TABLE");
      MysqlTable table = MysqlTable::describe(control_, operand.substr(0, dot),
                                              operand.substr(dot + 1, equals - dot - 1));
      std::string into = equals == operand.npos
                             ? source.db().quote_identifier(column_name_for(table.name))
                             : operand.substr(equals + 1);
      mirrors_.emplace_back(source, control_, std::move(table), into);
    }
  }

  void run() {
    if (!resume()) take_snapshot();
    for (goal_ = end_of_log(control_);; take_snapshot()) {
      try {
        return follow();
      } catch (const SnapshotNeeded& reason) {
        cli::report(concat("reading the tables again, since ", reason.what()));
      } catch (const MysqlError& error) {
        if (error.code != ER_MASTER_FATAL_ERROR_READING_BINLOG || is_fresh_) throw;
        cli::report(
            concat("reading the tables again, since the log is gone\nDETAIL: ", error.what()));
      }
    }
  }

 private:
  void check_server() {
    std::map<std::string, std::string> settings;
    for (const auto& row : control_.query("SHOW GLOBAL VARIABLES")) settings[row[0]] = row[1];
    for (const auto& [name, value] : kRequiredSettings) {
      if (auto found = settings.find(name); found != settings.end() && found->second != value) {
        throw std::runtime_error(concat("the MySQL server needs ", name, " = '", value,
                                        "', but has '", found->second, "'"));
      }
    }
    server_ = settings["server_id"] + ' ' + settings["server_uuid"];
    unlogged_.reset();
    for (const char* name : {"log_replica_updates", "log_slave_updates"}) {
      if (settings[name] != "OFF") continue;
      if (settings["wsrep_on"] == "ON" || is_replica()) {
        throw std::runtime_error(
            concat("the MySQL server is a replica, and needs ", name,
                   " = 'ON'\nDETAIL: Without it, replicated changes never reach its binary log.\n",
                   "HINT: Set it and restart the server, or follow the primary."));
      }
      unlogged_ = settings["gtid_slave_pos"];
    }
    has_replicated_ = !settings["gtid_slave_pos"].empty();
  }

  bool is_replica() {
    // MariaDB wants a further right for the replica's status.
    if (control_.is_mariadb())
      return control_.query("SHOW GLOBAL STATUS LIKE 'Slaves_running'").at(0)[1] != "0";
    bool has_new_words = mysql_get_server_version(control_.get()) >= 80022;
    return !control_.query(has_new_words ? "SHOW REPLICA STATUS" : "SHOW SLAVE STATUS").empty();
  }

  /// Differs between two moments if the server may have applied changes without logging them.
  std::string replication_mark() const {
    return unlogged_ ? "unlogged after " + *unlogged_ : "logged";
  }

  /// A server can be made a replica while it runs.
  void check_replication() {
    if (!unlogged_) return;
    check_server();
    if (replication_mark() != replication_)
      throw SnapshotNeeded("the server has replicated changes that it did not log");
  }

  static MysqlConnection::Row log_status(MysqlConnection& server) {
    bool has_new_words = !server.is_mariadb() && mysql_get_server_version(server.get()) >= 80200;
    return server.query(has_new_words ? "SHOW BINARY LOG STATUS" : "SHOW MASTER STATUS").at(0);
  }

  static BinlogPosition end_of_log(MysqlConnection& server) {
    MysqlConnection::Row status = log_status(server);
    return {status[0], parse_number(status[1]).value()};
  }

  void check_log_filters() {
    MysqlConnection::Row status = log_status(control_);
    for (const Mirror& mirror : mirrors_) {
      auto lists = [&](const std::string& list) {
        return std::ranges::count(split(list, ','), mirror.upstream().database) > 0;
      };
      if (status[2].empty() ? lists(status[3]) : !lists(status[2])) {
        throw std::runtime_error("binlog_do_db or binlog_ignore_db keeps " +
                                 mirror.upstream().label() + " out of the binary log");
      }
    }
  }

  std::string definitions_checksum() const {
    std::set<std::string> definitions;
    for (const Mirror& mirror : mirrors_) {
      definitions.insert(mirror.upstream().label() + '\n' + mirror.upstream().definition);
    }
    std::string all = join({definitions.begin(), definitions.end()}, "\n");
    return format_number(crc32_z(0, reinterpret_cast<const Bytef*>(all.data()), all.size()));
  }

  bool resume() {
    check_log_filters();
    if (source_.positions().size() != 1) return false;
    const auto& [file, stored] = *source_.positions().begin();
    Json detail = Json::parse(stored.detail);
    position_ = {file, stored.offset};
    file_created_ = detail["created"].integer();
    definitions_ = definitions_checksum();
    replication_ = replication_mark();
    // The positions of 0.1.0 have no mark.
    const std::string& mark = detail["replication"].text;
    bool is_log_whole = mark.empty() ? !has_replicated_ : mark == replication_;
    if (is_log_whole && detail["server"].text == server_ && detail["tables"].text == definitions_)
      return true;
    cli::report("reading the tables again, since they or their server have changed");
    return false;
  }

  /// Returns the position that the snapshot stands at.
  BinlogPosition begin_snapshot(MysqlConnection& snapshot) {
    std::vector<std::string> locks;
    for (const Mirror& mirror : mirrors_) locks.push_back(mirror.upstream().identifier() + " READ");
    // MySQL does not tell a snapshot's position, so writers must be held off while both are taken.
    std::optional<MysqlConnection> locker;
    if (!snapshot.is_mariadb())
      locker.emplace(arguments_).query("LOCK TABLES " + join(locks, ", "));
    snapshot.query("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ");
    snapshot.query("START TRANSACTION WITH CONSISTENT SNAPSHOT, READ ONLY");
    if (locker) return end_of_log(snapshot);
    auto status = snapshot.query("SHOW STATUS LIKE 'binlog_snapshot_%'");
    std::sort(status.begin(), status.end());
    return {status.at(0)[1], parse_number(status.at(1)[1]).value()};
  }

  void take_snapshot() {
    replication_ = replication_mark();
    MysqlConnection snapshot(arguments_);
    position_ = begin_snapshot(snapshot);
    file_created_ = 0;
    for (Mirror& mirror : mirrors_) {
      const MysqlTable& table = mirror.upstream();
      snapshot.query("SELECT 1 FROM " + table.identifier() + " LIMIT 0");  // holds off ALTER TABLE
      mirror.redefine(MysqlTable::describe(snapshot, table.database, table.name));
    }
    definitions_ = definitions_checksum();
    source_.roll_back();
    source_.drop_all_positions();
    for (Mirror& mirror : mirrors_) mirror.load(snapshot);
    commit();
    is_fresh_ = true;
  }

  void commit() {
    for (const auto& [file, stored] : std::map(source_.positions())) {
      if (file != position_.file) source_.drop_position(file);
    }
    source_.set_position(
        position_.file,
        {position_.offset, concat("{\"server\": ", json_string(server_), ", \"tables\": ",
                                  definitions_, ", \"created\": ", format_number(file_created_),
                                  ", \"replication\": ", json_string(replication_), "}")});
    source_.commit(bytes_behind());
  }

  std::int64_t bytes_behind() {
    std::int64_t behind = 0;
    if (lag_due_.tick()) logs_ = control_.query("SHOW BINARY LOGS");
    for (const auto& log : logs_) {
      BinlogPosition end{log[0], parse_number(log[1]).value()};
      if (position_.is_before(end))
        behind += end.offset - (end.file == position_.file ? position_.offset : 0);
    }
    return behind;
  }

  void follow() {
    if (position_.offset > UINT32_MAX)
      throw SnapshotNeeded("the server cannot send its log from beyond 4 GB of a file");
    Binlog log(arguments_, position_);
    stream_ = {};
    for (Ticker idle_commit(std::chrono::milliseconds(200));;) {
      BinlogEvent event = log.next();
      if (log.file_created() == 0) continue;  // The file's first event is yet to come.
      if (file_created_ != 0 && log.position().file == position_.file &&
          log.file_created() != file_created_) {
        throw SnapshotNeeded("the binary log was reset");
      }
      is_fresh_ = false;
      handle(event, log.position());
      if (stream_.in_transaction) continue;
      if (replication_due_.tick()) check_replication();
      position_ = log.position();
      file_created_ = log.file_created();
      bool is_done = arguments_.has("once") && !position_.is_before(goal_);
      // Other tables' changes move the position too, but need not each cost a commit.
      if (is_done || source_.is_batch_full() || (stream_.has_rows && !log.has_event()) ||
          idle_commit.tick()) {
        commit();
        stream_.has_rows = false;
      }
      if (is_done) return;
    }
  }

  void handle(const BinlogEvent& event, const BinlogPosition& position) {
    switch (event.meaning) {
      case BinlogEvent::kOther: break;
      case BinlogEvent::kBegin:
      case BinlogEvent::kBeginTwoPhase:
        stream_.in_transaction = true;
        stream_.is_two_phase = event.meaning == BinlogEvent::kBeginTwoPhase;
        break;
      case BinlogEvent::kCommit: end_transaction(!event.body.empty()); break;
      case BinlogEvent::kStatement: handle_statement(event); break;
      case BinlogEvent::kTableMap: map_table(event); break;
      case BinlogEvent::kGap: throw SnapshotNeeded("the server reports a gap in its log");
      case BinlogEvent::kUnreadable:
        if (event.table_id != 0 && !stream_.tables.contains(event.table_id)) break;
        check_server();
        throw SnapshotNeeded(concat("a session has used ", event.body));
      default:
        auto table = stream_.tables.find(event.table_id);
        if (table == stream_.tables.end() || stream_.is_two_phase) break;
        table->second.first->apply(event, table->second.second, position);
        stream_.has_rows = true;
    }
  }

  void map_table(const BinlogEvent& event) {
    TableMap map(event.body);
    for (Mirror& mirror : mirrors_) {
      if (mirror.upstream().name == map.name && mirror.upstream().database == map.database) {
        stream_.tables[event.table_id] = {&mirror, map.columns()};
      }
    }
  }

  void end_transaction(bool is_one_phase) {
    if (stream_.is_two_phase && stream_.tables.empty()) {
      if (!is_one_phase) stream_.others_prepared.insert(stream_.two_phase_name);
    } else if (is_one_phase) {
      throw SnapshotNeeded("an XA transaction has committed");
    }
    stream_.in_transaction = stream_.is_two_phase = false;
    stream_.tables.clear();
  }

  void handle_statement(const BinlogEvent& event) {
    std::string_view text = event.body;
    if (text.starts_with("XA ")) {
      // The rows of a prepared transaction are logged long before it commits, if it ever does.
      std::string name(text.substr(text.find(' ', 3) + 1));
      if (text.starts_with("XA END")) {
        stream_.two_phase_name = name;
      } else if (stream_.others_prepared.erase(name) == 0 && text.starts_with("XA COMMIT")) {
        throw SnapshotNeeded("an XA transaction has committed");
      }
    } else if (text.starts_with("ROLLBACK")) {
      if (!stream_.tables.empty())
        throw SnapshotNeeded("rows that were logged have been rolled back");
      if (text == "ROLLBACK") end_transaction(false);
    } else {
      for (const Mirror& mirror : mirrors_) {
        if (may_change(event, mirror.upstream(), control_)) {
          throw SnapshotNeeded("a logged statement names " + mirror.upstream().label());
        }
      }
    }
  }

  /// What has been read of the log since the last snapshot or start.
  struct Stream {
    bool in_transaction = false;
    bool is_two_phase = false;
    bool has_rows = false;  // that have yet to commit
    std::map<std::uint64_t, std::pair<Mirror*, std::vector<BinlogColumn>>>
        tables;  // of the transaction
    std::string two_phase_name;
    std::set<std::string> others_prepared;  // that touch none of our tables
  };

  Source& source_;
  const cli::Arguments& arguments_;
  MysqlConnection control_;
  std::list<Mirror> mirrors_;
  std::string server_;
  std::optional<std::string> unlogged_;  // how far it has replicated, if it does not log that
  bool has_replicated_ = false;
  std::string replication_;  // the mark that the copies go with
  std::string definitions_;
  BinlogPosition position_;
  BinlogPosition goal_;
  std::int64_t file_created_ = 0;
  bool is_fresh_ = false;  // nothing has been read from the log since the snapshot
  Stream stream_;
  Ticker replication_due_{std::chrono::seconds(2)};
  Ticker lag_due_{std::chrono::seconds(1)};
  std::vector<MysqlConnection::Row> logs_;
};

}  // namespace

cli::Command mysql_source_command() {
  return {"source mysql",
          {"DB.TABLE[=COPY]..."},
          "copy MySQL or MariaDB tables, and follow their changes",
          MysqlConnection::options() +
              std::vector<cli::Option>{
                  {"server-id", "N", "this replica's number; by default a unique one"},
                  {"once", "", "stop at the changes that are there now"}} +
              source_options(),
          [](const cli::Arguments& arguments) {
            return run_source(arguments, {"mysql", "mysql", "position", "bytes"},
                              [&](Source& source) { MysqlSource(source, arguments).run(); });
          }};
}

}  // namespace live_views::connect
