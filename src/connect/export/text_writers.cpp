#include <unistd.h>

#include <algorithm>
#include <system_error>

#include "cli/client/text.hpp"
#include "connect/export/row_writer.hpp"
#include "connect/format/byte_reader.hpp"
#include "connect/format/text.hpp"

namespace live_views::connect {
namespace {

class TextWriter : public RowWriter {
 public:
  explicit TextWriter(int descriptor) : descriptor_(descriptor), is_terminal_(isatty(descriptor)) {}

  void flush() final {
    write_fully(descriptor_, buffer_);
    buffer_.clear();
  }

 protected:
  void write_line(std::string_view line) {
    if (is_terminal_) {
      buffer_ += cli::printable(line);
    } else {
      buffer_ += line;
    }
    buffer_ += '\n';
    if (buffer_.size() >= (64 << 10)) flush();
  }

 private:
  int descriptor_;
  bool is_terminal_;
  std::string buffer_;
};

class CsvWriter final : public TextWriter {
 public:
  explicit CsvWriter(const ExportTarget& target) : TextWriter(target.descriptor) {
    std::vector<std::string> names;
    for (int i = 0; i < target.columns.columns(); ++i) {
      std::string& name = names.emplace_back(PQfname(target.columns.get(), i));
      // CSV quotes as SQL does.
      if (name.find_first_of(",\"\r\n") != name.npos) name = target.db.quote_identifier(name);
    }
    write_line(join(names, ","));
  }

  std::string copy_statement(const std::string& query) const override {
    return "COPY (" + query + ") TO STDOUT (FORMAT csv)";
  }
  bool is_binary() const override { return false; }
  void write(std::string_view row) override { write_line(row.substr(0, row.size() - 1)); }
};

class JsonWriter final : public TextWriter {
 public:
  JsonWriter(int descriptor, bool are_changes)
      : TextWriter(descriptor), are_changes_(are_changes) {}

  std::string copy_statement(const std::string& query) const override {
    return concat("COPY (SELECT ", are_changes_ ? "_cursor, _diff, " : "",
                  "to_json(exported.*) FROM (", query, ") AS exported) TO STDOUT (FORMAT binary)");
  }
  bool is_binary() const override { return true; }

  void write(std::string_view row) override {
    ByteReader fields(row);
    for (std::uint64_t count = fields.big_endian(2); count > 0; --count) {
      line_ = fields.take(fields.big_endian(4));
    }
    // A value of type json keeps the line ends between its tokens.
    std::replace_if(
        line_.begin(), line_.end(), [](char c) { return c == '\n' || c == '\r'; }, ' ');
    write_line(line_);
  }

 private:
  bool are_changes_;
  std::string line_;
};

}  // namespace

void write_fully(int descriptor, std::string_view bytes) {
  while (!bytes.empty()) {
    ssize_t count = write(descriptor, bytes.data(), bytes.size());
    if (count < 0 && errno != EINTR) {
      throw std::system_error(errno, std::generic_category(), "could not write the output");
    }
    bytes.remove_prefix(std::max<ssize_t>(count, 0));
  }
}

std::unique_ptr<RowWriter> csv_writer(const ExportTarget& target) {
  return std::make_unique<CsvWriter>(target);
}

std::unique_ptr<RowWriter> json_writer(const ExportTarget& target, bool are_changes) {
  return std::make_unique<JsonWriter>(target.descriptor, are_changes);
}

}  // namespace live_views::connect
