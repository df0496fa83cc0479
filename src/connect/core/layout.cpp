#include "connect/core/layout.hpp"

#include <algorithm>
#include <utility>

namespace live_views::connect {
namespace {

constexpr std::string_view kJsonFiller = " \t\r\n,]";
constexpr std::size_t kMaxTitleLines = 50;

/// Where the first JSON value ends, or npos.
std::size_t find_json_end(std::string_view text) {
  int depth = 0;
  bool in_string = false;
  for (std::size_t at = 0; at < text.size(); ++at) {
    char c = text[at];
    if (in_string) {
      at += c == '\\';
      in_string = c != '"';
    } else if (c == '"') {
      in_string = true;
    } else if (c == '{' || c == '[') {
      ++depth;
    } else if (depth == 0 && kJsonFiller.find(c) != text.npos) {
      return at;
    } else if ((c == '}' || c == ']') && --depth <= 0) {
      return at + 1;
    }
  }
  return text.npos;
}

/// Where the line ends on which a JSON value ends, or npos if that is yet to come. A value that
/// cannot go on in its next line is broken, and ends with its first: it must swallow no other.
std::size_t find_json_line_end(std::string_view text, char line_end) {
  std::size_t first_end = text.find(line_end);
  if (first_end == text.npos) return first_end;
  auto ends_value = [](char c) { return c != '{' && c != '[' && c != ',' && c != ':'; };
  std::string_view first = trim(text.substr(0, first_end));
  bool starts_next = first_end + 1 < text.size() && text[first_end + 1] == '{';
  if (!first.starts_with('{') || (ends_value(first.back()) && starts_next)) return first_end;
  int depth = 0;
  bool in_string = false;
  bool is_after_line_end = false;
  char last = ',';
  for (std::size_t at = 0; at < text.size(); ++at) {
    char c = text[at];
    if (c == line_end) {
      if (in_string || depth > kMaxJsonDepth) return first_end;
      if (depth <= 0) return at;
      is_after_line_end = true;
    } else if (in_string) {
      at += c == '\\' && at + 1 < text.size() && text[at + 1] != line_end;
      in_string = c != '"';
    } else if (!is_space(c)) {
      bool starts_value = c != ',' && c != ':' && c != '}' && c != ']';
      if (std::exchange(is_after_line_end, false) && starts_value && ends_value(last))
        return first_end;
      depth += (c == '{' || c == '[') - (c == '}' || c == ']');
      in_string = c == '"';
      last = c;
    }
  }
  return text.npos;
}

/// A carriage return, if most lines end in that alone. Those in a quoted field of CSV do not count.
char find_line_end(std::string_view text, bool is_csv, char delimiter) {
  text = text.substr(0, 64 << 10);
  int returns = 0;
  int feeds = 0;
  for (std::size_t at = 0; at < text.size(); ++at) {
    bool starts_field = at == 0 || text[at - 1] == delimiter ||
                        std::string_view(",;|\t \r\n\"").find(text[at - 1]) != text.npos;
    if (is_csv && text[at] == '"' && starts_field) {
      at = std::min(text.find('"', at + 1), text.size());
    } else if (text[at] == '\n') {
      ++feeds;
    } else if (text[at] == '\r') {
      std::size_t next = text.find_first_not_of('\r', at);
      returns += next != text.npos && text[next] != '\n';
      at = std::min(next, text.size()) - 1;
    }
  }
  return returns > feeds ? '\r' : '\n';
}

/// The number of blank cells that come first, if no other is blank. Data frames leave the headings
/// of their row labels so.
std::size_t count_label_cells(const std::vector<std::string>& cells) {
  auto is_blank = [](const std::string& cell) { return cell.empty(); };
  auto heading = std::ranges::find_if_not(cells, is_blank);
  return std::any_of(heading, cells.end(), is_blank) ? 0 : heading - cells.begin();
}

bool starts_array_of_objects(std::string_view text) {
  return text.starts_with('[') && trim(text.substr(1)).find_first_of("{]") == 0;
}

Format suggest_format(std::string_view name, std::string_view text, const RecordReader& reader) {
  std::vector<std::string> parts = split(to_lower(name.substr(name.rfind('/') + 1)), '.');
  for (std::size_t i = parts.size(); i-- > 1;) {
    if (parts[i].starts_with("csv") || parts[i].starts_with("tsv")) return Format::kCsv;
    if (parts[i].starts_with("json") || parts[i].starts_with("ndjson")) return Format::kJson;
  }
  if (reader.has_text_column()) return Format::kText;
  if (text.starts_with('{') || starts_array_of_objects(text)) return Format::kJson;
  return reader.has_many_columns() ? Format::kCsv : Format::kText;
}

/// Whether a space follows every delimiter of the line.
bool is_padded(std::string_view line, char delimiter) {
  line = trim(line);
  std::size_t at = line.find(delimiter);
  if (at == line.npos || delimiter == ' ') return false;
  while (at != line.npos && line.substr(at + 1).starts_with(' ')) at = line.find(delimiter, at + 1);
  return at == line.npos;
}

}  // namespace

std::optional<Layout> Layout::detect(std::string_view head, bool is_whole, std::string_view name,
                                     std::optional<Format> format, RecordReader& reader) {
  if (head.substr(0, 64).find('\0') != head.npos) {
    throw BadRecord(
        "this is UTF-16 or binary data, such as a workbook\nHINT: Save it as CSV, JSON or text in "
        "UTF-8.");
  }
  Layout layout;
  layout.start_ = head.size() - without_byte_order_mark(head).size();
  std::string_view text = trim(head.substr(layout.start_));
  if (text.empty() || (!is_whole && text == "[")) return std::nullopt;
  layout.format_ = format.value_or(suggest_format(name, text, reader));

  layout.line_end_ =
      find_line_end(text, layout.format_ == Format::kCsv, reader.dialect().delimiter);
  if (layout.format_ != Format::kCsv && head.find('\n') != head.npos) layout.line_end_ = '\n';

  if (layout.format_ == Format::kJson) {
    if (starts_array_of_objects(text)) layout.start_ = text.data() - head.data() + 1;
    layout.detect_json(text);
  }
  if (layout.format_ == Format::kCsv && !layout.detect_csv(head, is_whole, reader))
    return std::nullopt;
  return layout;
}

void Layout::detect_json(std::string_view text) {
  // A broken line must not swallow those after it, so brackets count only where values span lines.
  std::size_t end = text.find(line_end_);
  is_multiline_json_ = starts_array_of_objects(text) ||
                       (text.starts_with('{') && end != text.npos && find_json_end(text) > end &&
                        !trim(text.substr(end)).starts_with('{'));
}

std::vector<Layout::Line> Layout::first_lines(std::string_view head, bool is_whole,
                                              RecordReader& reader) const {
  std::vector<Line> lines;
  CsvReader csv;
  for (std::size_t at = start_; lines.size() < kMaxTitleLines;) {
    std::optional<Cut> next = cut(head.substr(at), is_whole);
    if (!next) break;
    Line line{next->record, at += next->length, {}};
    csv.dialect = {dialect_.delimiter, is_padded(line.text, dialect_.delimiter), {}};
    try {
      for (const Field& cell : csv.split(reader.to_utf8(line.text))) {
        line.filled += !line.cells.emplace_back(trim(cell.text)).empty();
      }
    } catch (const BadRecord&) {
      line.filled = 1;  // A title need not be CSV, and a record gets its error when it is loaded.
      line.cells = {std::string(line.text)};
    }
    if (line.filled > 0) lines.push_back(std::move(line));
  }
  return lines;
}

bool Layout::detect_csv(std::string_view head, bool is_whole, RecordReader& reader) {
  dialect_ = reader.dialect();
  std::string delimiters = dialect_.delimiter ? std::string{dialect_.delimiter} : ",;\t|";
  if (std::string_view text = head.substr(start_); text.starts_with("sep=") && text.size() > 5) {
    delimiters = text[4];
    start_ += 5;
  }
  if (!reader.has_header()) names_ = reader.column_names();
  const Table* table = reader.loader() ? &reader.loader()->table() : nullptr;

  // How well a line would serve as the first that counts.
  auto score = [&](const std::vector<Line>& lines, std::size_t i) -> std::size_t {
    const Line& line = lines[i];
    if (!reader.has_header()) return i > 0 ? 0 : line.cells.size() == names_.size() ? 2 : 1;
    if (table) {
      return std::count_if(line.cells.begin(), line.cells.end(),
                           [&](const std::string& cell) { return table->match(cell).has_value(); });
    }
    // With no names to look for, the header is the first line that is as wide as the next.
    std::size_t filled = line.filled + count_label_cells(line.cells);
    bool is_row =
        filled > 1 && (i + 1 == lines.size() || lines[i + 1].cells.size() == line.cells.size());
    bool is_full = 2 * filled > line.cells.size();
    return is_row && is_full ? (kMaxTitleLines - i) << 16 | filled : i == 0;
  };

  std::size_t best_score = 0;
  std::vector<Line> best;  // up to the header
  char best_delimiter = delimiters[0];
  std::vector<Line> lines;
  for (char delimiter : delimiters) {
    dialect_.delimiter = delimiter;
    lines = first_lines(head, is_whole, reader);
    for (std::size_t i = 0; i < lines.size(); ++i) {
      if (score(lines, i) <= best_score) continue;
      best_score = score(lines, i);
      best.assign(lines.begin(), lines.begin() + i + 1);
      best_delimiter = delimiter;
    }
  }
  dialect_.delimiter = best_delimiter;
  if (lines.empty() && is_whole && cut(head.substr(start_), true)) return false;
  if (best.empty()) {
    if (!is_whole && lines.size() < kMaxTitleLines && head.size() < (64 << 10)) return false;
    throw BadRecord(concat("no line near the top names a column of table ",
                           table ? table->identifier : "", "; the text starts with ",
                           excerpt(head.substr(start_)),
                           "\nHINT: If there is no header, give --no-header or --columns."));
  }
  const Line& header = best.back();
  dialect_.padded = is_padded(header.text, best_delimiter);
  if (!reader.has_header()) return true;
  if (!table && std::any_of(header.cells.begin(), header.cells.end(), is_json_number)) {
    throw BadRecord(concat(excerpt(header.text), " has a number, and so may not be a header\n",
                           "HINT: If it is one, create the table first. If not, give --columns."));
  }
  if (best.size() > 1) title_ = excerpt(best.front().text);
  names_ = header.cells;
  start_ = header.end;
  name_label_columns(first_lines(head, is_whole, reader), table);
  header_ = header.text;
  return true;
}

void Layout::name_label_columns(const std::vector<Line>& rows, const Table* table) {
  for (std::size_t i = 0; i < names_.size() && names_[i].empty(); ++i) {
    std::string name = i == 0 ? "row_label" : "row_label_" + format_number(i + 1);
    bool has_labels = std::ranges::any_of(
        rows, [&](const Line& row) { return i < row.cells.size() && !row.cells[i].empty(); });
    if (has_labels || (table && table->has(name))) names_[i] = name;
  }
}

void Layout::prepare(RecordReader& reader) const {
  if (format_ == Format::kCsv) {
    reader.use_csv(dialect_, names_);
  } else {
    reader.ensure_table(format_);
  }
}

std::optional<Layout::Cut> Layout::cut(std::string_view text, bool is_whole) const {
  if (is_multiline_json_) {
    std::size_t begin = text.find_first_not_of(kJsonFiller);
    if (begin == text.npos) return std::nullopt;
    std::size_t length = find_json_end(text.substr(begin));
    if (length == text.npos && !is_whole) return std::nullopt;
    std::string_view record = text.substr(begin, length);
    return Cut{record, begin + record.size(), true};
  }
  std::size_t end = format_ == Format::kCsv    ? find_csv_end(text, dialect_, line_end_)
                    : format_ == Format::kJson ? find_json_line_end(text, line_end_)
                                               : text.find(line_end_);
  if (end == text.npos) {
    bool is_closed =
        format_ == Format::kJson && text.starts_with('{') && find_json_end(text) != text.npos;
    if (text.empty() || !(is_whole || is_closed)) return std::nullopt;
    end = text.size();
  }
  Cut cut{text.substr(0, end), std::min(end + 1, text.size()), true};
  while (cut.record.ends_with('\r')) cut.record.remove_suffix(1);
  // Files that were joined keep their marks and headers.
  cut.record = without_byte_order_mark(cut.record);
  if (format_ != Format::kText) {
    cut.is_data = !trim(cut.record).empty() && (names_.size() < 2 || cut.record != header_);
  }
  return cut;
}

bool Layout::is_filler(std::string_view text) const {
  return is_multiline_json_ ? text.find_first_not_of(kJsonFiller) == text.npos : text.empty();
}

std::int64_t Layout::count_lines(std::string_view text) const {
  std::int64_t count = 0;
  for (std::size_t at = 0; (at = text.find(line_end_, at)) != text.npos; ++at) ++count;
  return count;
}

}  // namespace live_views::connect
