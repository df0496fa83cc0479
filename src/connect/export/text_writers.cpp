#include <unistd.h>

#include <algorithm>

#include "cli/client/text.hpp"
#include "connect/core/arrow_process.hpp"
#include "connect/export/row_writer.hpp"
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

/// Gives what to_json would for the whole row. The server is several times quicker to write the
/// usual types as plain text, so those are turned into JSON here.
class JsonWriter final : public TextWriter {
 public:
  explicit JsonWriter(const ExportTarget& target) : TextWriter(target.descriptor) {
    const char* date_style = PQparameterStatus(target.db.get(), "DateStyle");
    bool has_iso_dates = date_style && std::string_view(date_style).starts_with("ISO");
    for (int i = 0; i < target.columns.columns(); ++i) {
      members_.push_back(
          {concat(i > 0 ? "," : "", json_string(PQfname(target.columns.get(), i)), ":"),
           form_of(PQftype(target.columns.get(), i), has_iso_dates)});
    }
  }

  std::string copy_statement(const std::string& query) const override {
    std::vector<std::string> names;
    std::vector<std::string> values;
    for (const Member& member : members_) {
      const std::string& name = names.emplace_back("c" + format_number(names.size()));
      values.push_back(member.form == kJson ? "to_json(" + name + ')' : name);
    }
    return concat("COPY (SELECT ", join(values, ", "), " FROM (", query, ") AS exported",
                  names.empty() ? "" : '(' + join(names, ", ") + ')', ") TO STDOUT");
  }
  bool is_binary() const override { return false; }

  void write(std::string_view row) override {
    line_ = '{';
    for (const Member& member : members_) {
      std::size_t size = 0;
      bool has_escapes = false;
      for (; row[size] != '\t' && row[size] != '\n'; ++size) has_escapes |= row[size] == '\\';
      std::string_view text = row.substr(0, size);
      row.remove_prefix(size + 1);
      line_ += member.name;
      if (text == "\\N") {
        line_ += "null";
      } else {
        append_value(has_escapes ? unescape(text) : text, member.form);
      }
    }
    write_line(line_ += '}');
  }

 private:
  enum Form { kNumber, kBoolean, kString, kTimestamp, kJson };

  struct Member {
    std::string name;  // with its punctuation
    Form form;
  };

  /// The numbers of the built-in types never change.
  static Form form_of(Oid type, bool has_iso_dates) {
    switch (type) {
      case 16: return kBoolean;
      case 20:    // int8
      case 21:    // int2
      case 23:    // int4
      case 700:   // float4
      case 701:   // float8
      case 1700:  // numeric
        return kNumber;
      case 25:    // text
      case 1042:  // bpchar
      case 1043:  // varchar
      case 2950:  // uuid
        return kString;
      case 1082:  // date
        return has_iso_dates ? kString : kJson;
      case 1114:  // timestamp
      case 1184:  // timestamptz
        return has_iso_dates ? kTimestamp : kJson;
      default: return kJson;
    }
  }

  std::string_view unescape(std::string_view text) {
    constexpr std::string_view kLetters = "bfnrtv";
    unescaped_.clear();
    for (std::size_t at = 0; at < text.size(); ++at) {
      std::size_t letter = text[at] == '\\' ? kLetters.find(text[++at]) : kLetters.npos;
      unescaped_ += letter == kLetters.npos ? text[at] : "\b\f\n\r\t\v"[letter];
    }
    return unescaped_;
  }

  void append_value(std::string_view text, Form form) {
    std::size_t start = line_.size();
    if (form == kBoolean) {
      line_ += text == "t" ? "true" : "false";
    } else if (form == kNumber && is_digit(text.back())) {
      line_ += text;
    } else if (form == kJson) {
      // A value of type json keeps the line ends between its tokens.
      line_ += text;
      std::replace_if(
          line_.begin() + start, line_.end(), [](char c) { return c == '\n' || c == '\r'; }, ' ');
    } else if (std::size_t space = form == kTimestamp ? text.find(' ') : text.npos;
               space != text.npos) {
      std::string_view era = text.substr(text.size() - (text.ends_with(" BC") ? 3 : 0));
      text.remove_suffix(era.size());
      bool lacks_zone_minutes = text[text.size() - 3] == '+' || text[text.size() - 3] == '-';
      (line_ += '"').append(text)[start + 1 + space] = 'T';
      line_.append(lacks_zone_minutes ? ":00" : "").append(era) += '"';
    } else {
      append_json_string(line_, text);
    }
  }

  std::vector<Member> members_;
  std::string line_;
  std::string unescaped_;
};

}  // namespace

std::unique_ptr<RowWriter> csv_writer(const ExportTarget& target) {
  return std::make_unique<CsvWriter>(target);
}

std::unique_ptr<RowWriter> json_writer(const ExportTarget& target) {
  return std::make_unique<JsonWriter>(target);
}

}  // namespace live_views::connect
