#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <system_error>
#include <utility>

#include "cli/client/signals.hpp"
#include "connect/commands.hpp"
#include "connect/core/options.hpp"
#include "connect/export/row_writer.hpp"
#include "connect/format/byte_reader.hpp"
#include "connect/format/text.hpp"

namespace live_views::connect {
namespace {

/// Standard output, or a file. A finite export takes the file's place only once it is complete.
class Output {
 public:
  Output(const std::optional<std::string>& path, bool is_finite) : path_(path.value_or("-")) {
    if (path_ == "-") return;
    struct stat status {};
    bool exists = lstat(path_.c_str(), &status) == 0;
    if (is_finite && (!exists || S_ISREG(status.st_mode))) {
      partial_ = concat(path_, ".", format_number(getpid()), ".tmp");
    }
    descriptor_ = open(partial_.value_or(path_).c_str(),
                       O_WRONLY | O_CREAT | O_CLOEXEC | (partial_ ? O_EXCL : O_TRUNC),
                       exists ? status.st_mode & 0777 : 0666);
    if (descriptor_ < 0) fail();
  }

  Output(const Output&) = delete;
  Output& operator=(const Output&) = delete;
  ~Output() {
    if (partial_) unlink(partial_->c_str());
  }

  int descriptor() const { return descriptor_; }

  void complete() {
    if (partial_ && (close(descriptor_) != 0 || rename(partial_->c_str(), path_.c_str()) != 0))
      fail();
    partial_.reset();
  }

 private:
  [[noreturn]] void fail() const {
    throw std::system_error(errno, std::generic_category(), "could not write " + excerpt(path_));
  }

  std::string path_;
  std::optional<std::string> partial_;
  int descriptor_ = STDOUT_FILENO;
};

template <class Visit>
void copy_out(cli::Connection& db, const RowWriter& writer, const std::string& query, Visit visit) {
  constexpr std::size_t kBinaryHeaderSize = 19;
  db.execute(writer.copy_statement(query));
  bool is_binary = writer.is_binary();
  for (std::size_t skipped = is_binary ? kBinaryHeaderSize : 0;;) {
    char* data = nullptr;
    int size = PQgetCopyData(db.get(), &data, 1);
    std::unique_ptr<char, void (*)(void*)> owner(data, PQfreemem);
    if (size > 0) {
      std::string_view row = std::string_view(data, size).substr(std::exchange(skipped, 0));
      if (!is_binary || row != "\xFF\xFF") visit(row);
    } else if (size == 0) {
      pollfd socket{PQsocket(db.get()), POLLIN, 0};
      cli::wait_for({&socket, 1}, std::chrono::minutes(1));
      if (!PQconsumeInput(db.get())) db.fail();
    } else {
      if (size != -1) db.fail();
      db.finish();
      return;
    }
  }
}

/// A change starts with its cursor and its diff. Returns the cursor, and whether the diff is 0.
std::pair<std::string_view, bool> read_change(std::string_view row, bool is_binary) {
  if (!is_binary) {
    std::size_t end = row.find_first_of(",\t");
    return {row.substr(0, end), row[end + 1] == '0'};
  }
  ByteReader fields(row.substr(2));
  std::string_view cursor = fields.take(fields.big_endian(4));
  fields.take(4);
  return {cursor, fields.big_endian(8) == 0};
}

std::string changes_query(cli::Connection& db, const std::string& view,
                          const std::optional<std::string>& after) {
  return concat(
      "SELECT cursor AS _cursor, diff AS _diff, (data).* FROM live_views.subscribe_rows(NULL::",
      view, ", after => ", after ? db.quote_literal(*after) : "NULL",
      ", wait => '10s', max_rows => 100000)");
}

void follow_view(cli::Connection& db, RowWriter& writer, const std::string& view,
                 std::optional<std::string> after) {
  for (;;) {
    bool has_written = false;
    try {
      std::string last;
      copy_out(db, writer, changes_query(db, view, after), [&](std::string_view row) {
        auto [cursor, is_empty] = read_change(row, writer.is_binary());
        last = cursor;
        if (!is_empty) writer.write(row);
        has_written |= !is_empty;
      });
      after = last;
      writer.flush();
    } catch (const cli::ConnectionError& error) {
      if (has_written) throw;  // Asking again would repeat those rows.
      db.recover(error);
    } catch (const cli::Stopped&) {
      if (has_written) throw std::runtime_error("stopped in the middle of a step");
      return;
    }
  }
}

std::string export_format(const cli::Arguments& arguments) {
  if (auto format = choice(arguments, "format", "arrow, csv, jsonl, parquet")) return *format;
  std::string path = to_lower(arguments.value("output").value_or(""));
  if (path.ends_with(".arrow") || path.ends_with(".arrows") || path.ends_with(".feather"))
    return "arrow";
  if (path.ends_with(".parquet")) return "parquet";
  return path.ends_with(".jsonl") || path.ends_with(".ndjson") || path.ends_with(".json") ? "jsonl"
                                                                                          : "csv";
}

std::optional<std::string> numeric_type(const cli::Arguments& arguments) {
  std::optional<std::string> text = arguments.value("numeric");
  if (!text || text == "text") return text;
  if (text == "double") return "float8";
  std::vector<std::string> parts = split(*text, ',');
  if (parts.size() == 2 && parse_number(parts[0]) && parse_number(parts[1]))
    return "numeric(" + *text + ')';
  throw cli::UsageError("--numeric takes double, text, or a precision and a scale such as 38,2");
}

int run_export(const cli::Arguments& arguments) {
  std::string format = export_format(arguments);
  bool follows = arguments.has("follow");
  if (arguments.has("after") && !follows) throw cli::UsageError("--after needs --follow");
  if (format == "parquet" && follows) {
    throw cli::UsageError(
        "a Parquet file cannot be read until it ends; to follow, give --format=arrow");
  }
  cli::Connection db(arguments);
  std::string view = db.execute("SELECT $1::regclass", {arguments.operands()[0]}).text(0, 0);
  // The pass that chooses the decimals' scales must see the rows that are written.
  if (format == "parquet") db.execute("BEGIN ISOLATION LEVEL REPEATABLE READ");
  std::string query = follows ? changes_query(db, view, std::nullopt) : "TABLE " + view;
  cli::Result columns = db.execute(query + " LIMIT 0");

  std::optional<std::string> path = arguments.value("output");
  Output output(path, !follows);
  ExportTarget target{db, query, columns, output.descriptor()};
  bool is_text = format == "csv" || format == "jsonl";
  if (!is_text && isatty(output.descriptor())) {
    throw cli::UsageError("binary data is not for a terminal; give --output, or a pipe");
  }
  if (format == "arrow")
    format = !follows && path && path != "-" && !path->ends_with(".arrows") ? "file" : "stream";
  std::unique_ptr<RowWriter> writer = !is_text
                                          ? arrow_writer(target, format, numeric_type(arguments))
                                      : format == "csv" ? csv_writer(target)
                                                        : json_writer(target);
  try {
    if (follows) {
      follow_view(db, *writer, view, arguments.value("after"));
    } else {
      copy_out(db, *writer, query, [&](std::string_view row) { writer->write(row); });
    }
  } catch (const cli::Stopped&) {
    if (!follows) throw std::runtime_error("stopped before the export was complete");
  }
  writer->finish();
  output.complete();
  return cli::kSuccess;
}

}  // namespace

cli::Command export_command() {
  return {"export",
          {"VIEW"},
          "write a view's rows as CSV, JSON Lines, Parquet or Arrow",
          {{"format", "FORMAT", "csv, jsonl, parquet or arrow; by default by the name, or csv"},
           {"output", "FILE", "in place of standard output", 'o'},
           {"follow", "", "go on with the changes; rows start with _cursor and _diff", 'f'},
           {"after", "CURSOR", "write only the changes after this cursor"},
           {"numeric", "P,S|double|text", "the type for a numeric that has no precision"}},
          run_export};
}

}  // namespace live_views::connect
