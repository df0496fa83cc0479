#include "connect/file/columnar_reader.hpp"

#include "cli/client/signals.hpp"
#include "cli/client/text.hpp"

namespace live_views::connect {
namespace {

struct PathValue {
  std::string name;
  std::string text;
};

/// A partitioned table keeps some columns in the names of its folders: year=2024/part-0.parquet.
std::vector<PathValue> values_in_path(std::string_view path) {
  std::vector<PathValue> values;
  for (const std::string& folder : split(path.substr(0, path.rfind('/')), '/')) {
    std::size_t equals = folder.find('=');
    if (equals == folder.npos || equals == 0) continue;
    std::string name = percent_decode(folder.substr(0, equals), false);
    std::erase_if(values, [&](const PathValue& outer) { return outer.name == name; });
    values.push_back({name, percent_decode(folder.substr(equals + 1), false)});
  }
  return values;
}

void ensure_table_for(const std::vector<NewColumn>& stored, const std::vector<PathValue>& in_path,
                      RecordReader& reader) {
  std::vector<NewColumn> columns;
  columns.reserve(stored.size());
  for (const NewColumn& column : stored) {
    if (!column.type.empty()) columns.push_back({column_name_for(column.name), column.type});
  }
  for (const PathValue& value : in_path) {
    std::string name = column_name_for(value.name);
    if (std::ranges::count(columns, name, &NewColumn::name) == 0) columns.push_back({name, "text"});
  }
  reader.ensure_table(columns);
}

}  // namespace

bool looks_columnar(std::string_view path, int descriptor) {
  std::string name = to_lower(path);
  for (const char* ending : {".parquet", ".arrow", ".arrows", ".feather"}) {
    if (name.ends_with(ending)) return true;
  }
  std::string start(8, '\0');
  start.resize(std::max<ssize_t>(pread(descriptor, start.data(), start.size(), 0), 0));
  // The byte after each name tells it from a heading of CSV.
  return start.starts_with("PAR1\x15") || start.starts_with(std::string_view("ARROW1\0", 7)) ||
         start.starts_with("\xFF\xFF\xFF\xFF");
}

ColumnarReader::ColumnarReader()
    : process_(output_.writing), answers_(output_.reading, [this] {
        pollfd answer{output_.reading, POLLIN, 0};
        while (!cli::wait_for({&answer, 1}, std::chrono::minutes(1))) continue;
      }) {
  Pipe::close(output_.writing);
  send("read");
}

// The program may be waiting to write.
ColumnarReader::~ColumnarReader() { Pipe::close(output_.reading); }

void ColumnarReader::send(std::string_view frame) {
  std::string bytes;
  append_frame(bytes, frame);
  process_.send(bytes);  // If it has ended, that shows in its answer.
}

ArrowAnswer ColumnarReader::receive(ByteReader& content) {
  try {
    content = ByteReader(answers_.next());
  } catch (const FramesEnded&) {
    throw BadRecord(concat(kArrowProgram, " ended while it read the file"));
  }
  auto answer = static_cast<ArrowAnswer>(content.byte());
  if (answer != ArrowAnswer::kFailure) return answer;
  throw BadRecord(concat("the file is cut short, damaged, or neither Parquet nor Arrow\nDETAIL: ",
                         content.rest()));
}

void ColumnarReader::open(int descriptor) {
  if (std::exchange(is_open_, false)) send("");
  // An object that was downloaded has no other name.
  send(concat("/proc/", format_number(getpid()), "/fd/", format_number(descriptor)));
  ByteReader content("");
  receive(content);
  is_open_ = true;
  for (columns_.clear(); !content.empty();) {
    std::string name(take_frame(content));
    columns_.push_back({name, std::string(take_frame(content))});
  }
}

Fields ColumnarReader::request_columns(const std::string& path, const RecordReader& reader) {
  Fields fields;
  std::string choices;
  std::vector<std::string> omitted;
  for (const NewColumn& column : columns_) {
    bool is_wanted = reader.wants(column.name);
    if (is_wanted && column.type.empty())
      throw BadRecord("the type of the column " + excerpt(column.name) + " cannot be read");
    if (is_wanted)
      fields.push_back({column.name, {}, Kind::kNull, true});
    else
      omitted.push_back(excerpt(column.name));
    choices += is_wanted ? '1' : '0';
  }
  std::string omissions = join(omitted, ", ");
  if (fields.empty()) throw BadRecord("the table has none of its columns: " + omissions);
  if (!omitted.empty() && std::exchange(reported_omissions_, omissions) != omissions)
    cli::report(concat(path, ": leaving out what the table has no column for: ", omissions));
  is_open_ = false;
  send(choices);
  return fields;
}

std::int64_t ColumnarReader::load(const std::string& path, RecordReader& reader,
                                  const std::function<void(const Fields&, std::int64_t)>& visit) {
  std::vector<PathValue> in_path = values_in_path(path);
  ensure_table_for(columns_, in_path, reader);
  Fields fields = request_columns(path, reader);
  const Table& table = reader.loader()->table();
  Message message{path, 0, {}, {}};
  for (const auto& [name, text] : in_path) {
    bool is_null = text == "__HIVE_DEFAULT_PARTITION__" || text == "NULL";
    message.extras.push_back({name, text, is_null ? Kind::kNull : Kind::kCell});
  }
  if (table.has("_file")) message.extras.push_back({"_file", path, Kind::kText});
  bool wants_line = table.has("_line");
  if (wants_line) message.extras.push_back({"_line", {}, Kind::kText});
  std::string line;
  for (ByteReader rows(""); receive(rows) == ArrowAnswer::kRows;) {
    while (!rows.empty()) {
      for (Field& field : fields) {
        field.kind = static_cast<Kind>(rows.byte());
        field.text = take_frame(rows);
      }
      visit(fields, ++message.position);
      if (wants_line) message.extras.back().text = line = format_number(message.position);
      reader.load(fields, message);
    }
  }
  return message.position;
}

}  // namespace live_views::connect
