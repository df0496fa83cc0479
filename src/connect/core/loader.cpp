#include "connect/core/loader.hpp"

#include <sys/socket.h>

#include <utility>

#include "cli/client/text.hpp"
#include "connect/format/text.hpp"

namespace live_views::connect {
namespace {

constexpr std::size_t kSendBytes = 32 << 10;
constexpr std::size_t kMaxHeldBytes = 16 << 20;

/// Data exceptions, constraints, exceeded limits, check options, and errors that triggers raise.
/// The input functions of some extensions, such as hstore, raise syntax errors or internal ones.
bool is_about_a_row(const cli::DatabaseError& error, std::string_view full_message) {
  std::string_view group = std::string_view(error.sqlstate()).substr(0, 2);
  if (error.sqlstate() == "XX000" || error.sqlstate() == "42601")
    return full_message.find(", column ", full_message.rfind("COPY ")) != full_message.npos;
  return group == "22" || group == "23" || group == "54" || group == "44" || group == "P0";
}

std::string describe_row_error(const cli::DatabaseError& error, std::string_view full_message) {
  std::string cause = error.what();
  if (error.sqlstate() == "22021" && !cause.ends_with("0x00"))
    cause += "\nHINT: Text must be UTF-8 unless --encoding names another.";
  std::size_t context = full_message.rfind("COPY ");
  std::size_t column = full_message.find(", column ", context);
  if (column == full_message.npos) return cause;
  full_message.remove_prefix(column + 2);
  return std::string(full_message.substr(0, full_message.find(':'))) + ": " + cause;
}

/// A Unix socket holds a few milliseconds of the server's work, which then stands idle whenever
/// this program waits for its upstream or for a processor. TCP enlarges its buffer by itself.
void enlarge_send_buffer(int socket) {
  sockaddr_storage address{};
  socklen_t size = sizeof address;
  int bytes = 2 << 20;
  if (getsockname(socket, reinterpret_cast<sockaddr*>(&address), &size) == 0 &&
      address.ss_family == AF_UNIX) {
    setsockopt(socket, SOL_SOCKET, SO_SNDBUF, &bytes, sizeof bytes);
  }
}

std::vector<std::size_t> indexes_of(const Table& table, const std::vector<std::string>& names) {
  std::vector<std::size_t> indexes;
  indexes.reserve(names.size());
  for (const std::string& name : names) indexes.push_back(table.index_of(name));
  return indexes;
}

}  // namespace

cli::Connection& Transaction::claim(Loader* user) {
  if (user_ && user_ != user) std::exchange(user_, nullptr)->flush();
  user_ = user;
  if (!std::exchange(open_, true)) {
    db_.execute("BEGIN ISOLATION LEVEL READ COMMITTED");
    db_.execute("SET CONSTRAINTS ALL IMMEDIATE");  // A failed COMMIT could name no record.
  }
  return db_;
}

void Transaction::commit() {
  claim().execute("COMMIT");
  open_ = false;
}

void Transaction::roll_back() {
  user_ = nullptr;
  if (std::exchange(open_, false)) db_.execute("ROLLBACK");
}

Loader::Loader(cli::Connection& db, Transaction& transaction, Table table, LoadOptions options)
    : db_(db),
      transaction_(transaction),
      table_(std::move(table)),
      options_(std::move(options)),
      encoder_(table_, indexes_of(table_, options_.key)) {
  enlarge_send_buffer(PQsocket(db.get()));
  if (!options_.key.empty()) prepare_staging(db);
}

void Loader::prepare_staging(cli::Connection& db) {
  staging_ = "pg_temp.live_views_staging_" + table_.oid;
  shape_.assign(table_.columns.size(), '1');
  std::string columns;
  for (const Column& column : table_.columns) {
    // A deletion has NULLs, which a domain might refuse.
    columns += column.identifier + "::" + column.base_type + ", ";
  }
  db.execute("CREATE TABLE " + staging_ + " AS SELECT " + columns +
             "0 AS live_views_order, false AS live_views_deleted FROM " + table_.identifier +
             " WITH NO DATA");
  try {
    db.execute("EXPLAIN " + merge_statement());
  } catch (const cli::DatabaseError& error) {
    if (error.sqlstate() != "42P10") throw;
    throw std::runtime_error("table " + table_.identifier + " has no unique index on the key (" +
                             join(options_.key, ", ") + ")\nHINT: Make it the primary key.");
  }
}

std::vector<std::string> Loader::shaped_columns() const {
  std::vector<std::string> columns;
  for (std::size_t i = 0; i < shape_.size(); ++i) {
    if (shape_[i] == '1') columns.push_back(table_.columns[i].identifier);
  }
  return columns;
}

std::string Loader::key_condition() const {
  std::vector<std::string> equalities;
  for (std::size_t index : indexes_of(table_, options_.key)) {
    const std::string& column = table_.columns[index].identifier;
    equalities.push_back(concat("stored.", column, " = latest.", column));
  }
  return join(equalities, " AND ");
}

std::string Loader::stored_columns() const {
  std::vector<std::string> columns;
  columns.reserve(table_.columns.size());
  for (const Column& column : table_.columns) columns.push_back("stored." + column.identifier);
  return join(columns, ", ");
}

std::string Loader::merge_statement() const {
  // An insertion would be checked against the constraints, without the values that are kept.
  bool only_updates = shape_.find('k') != Shape::npos;
  std::vector<std::string> key_columns;
  Shape updated = shape_;
  for (std::size_t index : indexes_of(table_, options_.key)) {
    key_columns.push_back(table_.columns[index].identifier);
    updated[index] = '0';
  }
  std::vector<std::string> assignments;
  for (std::size_t i = 0; i < updated.size(); ++i) {
    const std::string& column = table_.columns[i].identifier;
    if (updated[i] == '1')
      assignments.push_back(concat(column, only_updates ? " = latest." : " = excluded.", column));
  }
  std::string key = join(key_columns, ", ");
  std::string columns = join(shaped_columns(), ", ");
  std::string target = table_.identifier + " AS stored";
  std::string statement =
      concat("WITH staged AS (DELETE FROM ", staging_,
             remembered_ ? " WHERE live_views_order < " + format_number(*remembered_) : "",
             " RETURNING *), latest AS (SELECT DISTINCT ON (", key, ") * FROM staged ORDER BY ",
             key, ", live_views_order DESC), deleted AS (DELETE FROM ", target,
             " USING latest WHERE latest.live_views_deleted AND ", key_condition(), ")");
  if (!only_updates) {
    return concat(statement, " INSERT INTO ", table_.identifier, " (", columns,
                  ") OVERRIDING SYSTEM VALUE SELECT ", columns,
                  " FROM latest WHERE NOT live_views_deleted ON CONFLICT (", key, ") DO ",
                  assignments.empty() ? "NOTHING" : "UPDATE SET ", join(assignments, ", "));
  }
  if (!assignments.empty()) {
    statement +=
        concat(", updated AS (UPDATE ", target, " SET ", join(assignments, ", "),
               " FROM latest WHERE NOT latest.live_views_deleted AND ", key_condition(), ")");
  }
  return concat(statement,
                " SELECT FROM staged AS latest WHERE NOT live_views_deleted AND NOT EXISTS",
                " (SELECT FROM ", target, " WHERE ", key_condition(), ") LIMIT 1");
}

bool Loader::merge() {
  if (db_.execute(merge_statement()).rows() > 0) return false;
  if (!remembered_) return true;
  cli::Result erased = db_.execute(concat(
      "WITH latest AS (DELETE FROM ", staging_, " RETURNING *),", " deleted AS (DELETE FROM ",
      table_.identifier, " AS stored USING latest WHERE ", key_condition(), ") SELECT ",
      stored_columns(), " FROM ", table_.identifier, " AS stored, latest WHERE ", key_condition(),
      " AND live_views_order = ", format_number(*remembered_)));
  if (erased.rows() > 0) erased_row_ = std::move(erased);
  return true;
}

void Loader::erase_and_remember(const Record& record) {
  erased_row_ = cli::Result(nullptr);
  remembered_.reset();
  std::int64_t rows = counts.rows;
  add(record, true);
  if (counts.rows > rows && !entries_.empty()) remembered_ = entries_.size() - 1;
}

cli::Result Loader::take_erased_row() {
  flush();
  return std::exchange(erased_row_, cli::Result(nullptr));
}

cli::Result Loader::stored_row(const Record& record) {
  flush();
  encoder_.match(record, true);
  cli::Parameters values;
  std::vector<std::string> key;
  for (std::size_t index : indexes_of(table_, options_.key)) {
    const Column& column = table_.columns[index];
    values.emplace_back(encoder_.value(index));
    key.push_back(concat("$", format_number(values.size()), "::", column.base_type, " AS ",
                         column.identifier));
  }
  transaction_.claim(this).execute("SAVEPOINT batch");
  try {
    cli::Result row = db_.execute(
        concat("SELECT ", stored_columns(), " FROM ", table_.identifier, " AS stored, (SELECT ",
               join(key, ", "), ") AS latest WHERE ", key_condition()),
        values);
    db_.execute("RELEASE batch");
    return row;
  } catch (const cli::DatabaseError& error) {
    if (!is_about_a_row(error, "")) throw;
    db_.execute("ROLLBACK TO batch");
    db_.execute("RELEASE batch");
    throw BadRecord(error.what());
  }
}

void Loader::add(const Record& record, bool is_deletion) {
  if (!is_deletion && !staging_.empty()) {
    remembered_.reset();
    erased_row_ = cli::Result(nullptr);
  }
  std::size_t start = rows_.size();
  try {
    const Shape& shape = encoder_.match(record, is_deletion);
    // Values that are kept must not come from a row that this batch deletes.
    bool must_see_deletions = has_deletions_ && shape.find('k') != Shape::npos;
    if (entries_.empty() || (!is_deletion && shape != shape_) || must_see_deletions) {
      if (!entries_.empty()) flush();
      start = 0;
      shape_ = shape;
    }
    encoder_.append(rows_, shape_);
  } catch (const BadRecord& error) {
    rows_.resize(start);
    reject(record.stream, record.position, record.raw, error.what());
    return;
  }
  if (!staging_.empty()) {
    has_deletions_ |= is_deletion;
    rows_.append("\t").append(format_number(entries_.size())).append(is_deletion ? "\tt" : "\tf");
  }
  rows_ += '\n';
  if (streams_.empty() || streams_.back() != record.stream) streams_.emplace_back(record.stream);
  entries_.push_back({start, raws_.size(), streams_.size() - 1, record.position});
  if (options_.dead_letter_table) raws_ += record.raw;
  std::size_t bytes = rows_.size() - start + raws_.size() - entries_.back().raw + sizeof(Entry);
  ++counts.rows;
  counts.bytes += bytes;
  held_ += bytes;
  if (held_ >= kMaxHeldBytes) {
    flush();
  } else if (rows_.size() - sent_ >= kSendBytes) {
    if (!copying_) start_copy();
    send_rows(std::exchange(sent_, rows_.size()), rows_.size());
  }
}

void Loader::reject(std::string_view stream, std::int64_t position, std::string_view raw,
                    std::string_view cause) {
  if (!options_.dead_letter_table) flush();  // An earlier record may be bad too.
  keep_or_refuse({std::string(stream), position, std::string(raw), std::string(cause)});
  std::size_t bytes = raw.size() + cause.size() + sizeof(DeadLetter);
  counts.bytes += bytes;
  if ((held_ += bytes) >= kMaxHeldBytes) flush();
}

void Loader::keep_or_refuse(DeadLetter letter) {
  if (!options_.dead_letter_table) {
    throw RecordRefused(concat(letter.stream, ", ", options_.unit, " ",
                               format_number(letter.position), ": ", letter.cause));
  }
  ++counts.rejected;
  dead_letters_.push_back(std::move(letter));
}

void Loader::start_copy() {
  transaction_.claim(this);
  // Nothing vacuums a temporary table, and each TRUNCATE writes to the catalogs.
  constexpr std::size_t kMaxStagedRows = 5000;
  if (staged_ > kMaxStagedRows) {
    db_.execute("TRUNCATE " + staging_);
    staged_ = 0;
  }
  std::string columns = join(shaped_columns(), ", ");
  db_.execute("SAVEPOINT batch");
  db_.execute(staging_.empty() ? concat("COPY ", table_.identifier, " (", columns, ") FROM STDIN")
                               : concat("COPY ", staging_, " (", columns,
                                        ", live_views_order, live_views_deleted) FROM STDIN"));
  copying_ = true;
}

void Loader::send_rows(std::size_t begin, std::size_t end) {
  if (PQputCopyData(db_.get(), rows_.data() + begin, end - begin) != 1) db_.fail();
}

std::optional<std::string> Loader::finish_copy() {
  copying_ = false;
  if (PQputCopyEnd(db_.get(), nullptr) != 1) db_.fail();
  std::optional<std::string> cause;
  try {
    db_.finish();
    if (!staging_.empty() && !merge()) cause = kNoStoredRow;
  } catch (const cli::DatabaseError& error) {
    if (!is_about_a_row(error, PQerrorMessage(db_.get()))) throw;
    cause = describe_row_error(error, PQerrorMessage(db_.get()));
  }
  if (cause) db_.execute("ROLLBACK TO batch");
  db_.execute("RELEASE batch");
  return cause;
}

void Loader::isolate(std::size_t first, std::size_t last, const std::string& cause) {
  if (last - first == 1) {
    const Entry& entry = entries_[first];
    --counts.rows;
    keep_or_refuse({streams_[entry.stream], entry.position,
                    raws_.substr(entry.raw, entries_[last].raw - entry.raw), cause});
    return;
  }
  std::size_t middle = first + (last - first) / 2;
  for (auto [begin, end] : {std::pair(first, middle), std::pair(middle, last)}) {
    start_copy();
    send_rows(entries_[begin].row, entries_[end].row);
    if (!staging_.empty()) staged_ += end - begin;
    if (auto failure = finish_copy()) isolate(begin, end, *failure);
  }
}

void Loader::flush() {
  if (std::size_t count = entries_.size()) {
    if (!copying_) start_copy();
    send_rows(sent_, rows_.size());
    entries_.push_back({rows_.size(), raws_.size()});
    if (!staging_.empty()) staged_ += count;
    if (auto failure = finish_copy()) isolate(0, count, *failure);
  }
  for (const DeadLetter& letter : dead_letters_) {
    transaction_.claim(this).execute(
        concat("INSERT INTO ", *options_.dead_letter_table,
               " (source, stream, position, record, error) VALUES ($1, $2, $3, $4, $5)"),
        {options_.source, cli::printable(letter.stream), format_number(letter.position),
         to_bytea(letter.raw), printable_lines(letter.cause)});
  }
  clear();
}

void Loader::discard() {
  if (std::exchange(copying_, false)) {
    if (PQputCopyEnd(db_.get(), nullptr) != 1) db_.fail();
    try {
      db_.finish();
    } catch (const cli::DatabaseError&) {
      // The rollback undoes these rows in any case.
    }
  }
  clear();
  erased_row_ = cli::Result(nullptr);
  counts = {};
}

void Loader::clear() {
  rows_.clear();
  raws_.clear();
  streams_.clear();
  entries_.clear();
  dead_letters_.clear();
  sent_ = held_ = 0;
  has_deletions_ = false;
  remembered_.reset();
}

}  // namespace live_views::connect
