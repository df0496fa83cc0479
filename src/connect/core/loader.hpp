#pragma once

#include "connect/core/row_encoder.hpp"

namespace live_views::connect {

class Loader;

/// A bad record with its place, when there is no dead-letter table to take it.
class RecordRefused : public std::runtime_error {
 public:
  using runtime_error::runtime_error;
};

constexpr const char* kNoStoredRow =
    "the record lacks a value that its update left alone, and the table has no row to take it "
    "from\nHINT: Set REPLICA IDENTITY FULL on the upstream table, and take a new snapshot of the "
    "row.";

/// The transaction that a source's loaders share. It begins when first needed.
class Transaction {
 public:
  explicit Transaction(cli::Connection& db) : db_(db) {}

  /// The connection, in the transaction, and free of any loader's COPY but that of `user`.
  cli::Connection& claim(Loader* user = nullptr);
  bool is_open() const { return open_; }
  void commit();
  void roll_back();

 private:
  cli::Connection& db_;
  bool open_ = false;
  Loader* user_ = nullptr;
};

struct LoadOptions {
  std::string source;
  std::string unit;              // what a record's position counts, such as "line"
  std::vector<std::string> key;  // none to append
  std::optional<std::string> dead_letter_table;
};

/// Writes records to a table by COPY. Rows stream to the server as they come, and are also kept
/// until it has accepted them: after an error they are sent again in halves, to find the bad ones.
/// Keyed rows go through a temporary table, from which the last of each key is applied.
class Loader {
 public:
  Loader(cli::Connection& db, Transaction& transaction, Table table, LoadOptions options);
  Loader(const Loader&) = delete;
  Loader& operator=(const Loader&) = delete;

  const Table& table() const { return table_; }
  const std::vector<std::string>& key() const { return options_.key; }
  RowEncoder& encoder() { return encoder_; }
  bool keeps_dead_letters() const { return options_.dead_letter_table.has_value(); }

  /// These and `flush` throw RecordRefused, for this record or an earlier one.
  void put(const Record& record) { add(record, false); }
  void erase(const Record& record) { add(record, true); }
  /// The same, and `take_erased_row` can tell what the row was, until the next `put`.
  void erase_and_remember(const Record& record);
  void reject(std::string_view stream, std::int64_t position, std::string_view raw,
              std::string_view cause);

  /// These flush, and return the table's columns in one row, or no row.
  cli::Result take_erased_row();
  /// The row that has the record's key. Throws BadRecord.
  cli::Result stored_row(const Record& record);

  /// Writes all that is pending, without committing it.
  void flush();
  /// Forgets all that is pending, before a rollback.
  void discard();

  /// Since the last commit.
  struct Counts {
    std::int64_t rows = 0;
    std::int64_t rejected = 0;
    std::size_t bytes = 0;
  } counts;

 private:
  /// Its text ends where that of the next begins.
  struct Entry {
    std::size_t row = 0;
    std::size_t raw = 0;
    std::size_t stream = 0;
    std::int64_t position = 0;
  };

  struct DeadLetter {
    std::string stream;
    std::int64_t position;
    std::string raw;
    std::string cause;
  };

  void add(const Record& record, bool is_deletion);
  void prepare_staging(cli::Connection& db);
  std::vector<std::string> shaped_columns() const;
  std::string key_condition() const;
  std::string stored_columns() const;
  std::string merge_statement() const;
  /// Returns false if a row that keeps stored values has no stored row.
  bool merge();
  void start_copy();
  void send_rows(std::size_t begin, std::size_t end);
  /// Returns the cause if the server refuses the data, and then leaves no trace of it.
  std::optional<std::string> finish_copy();
  void isolate(std::size_t first, std::size_t last, const std::string& cause);
  void keep_or_refuse(DeadLetter letter);
  void clear();

  cli::Connection& db_;
  Transaction& transaction_;
  Table table_;
  LoadOptions options_;
  RowEncoder encoder_;
  std::string staging_;
  Shape shape_;
  std::string rows_;
  std::string raws_;
  std::vector<std::string> streams_;
  std::vector<Entry> entries_;
  std::vector<DeadLetter> dead_letters_;
  std::size_t sent_ = 0;
  std::size_t held_ = 0;
  std::size_t staged_ = 0;  // rows that the temporary table has held since it was last emptied
  bool copying_ = false;
  bool has_deletions_ = false;
  std::optional<std::size_t> remembered_;  // an entry that only deletions follow
  cli::Result erased_row_{nullptr};
};

}  // namespace live_views::connect
