#include <algorithm>

#include "connect/arrow/protocol.hpp"
#include "connect/core/arrow_process.hpp"
#include "connect/export/row_writer.hpp"
#include "connect/format/text.hpp"

namespace live_views::connect {
namespace {

std::string type_node(std::string_view name, std::string_view type, std::string_view modifier,
                      int children) {
  std::string frames;
  for (std::string_view part : {name, type, modifier}) append_frame(frames, part);
  append_frame(frames, format_number(children));
  return frames;
}

/// The frames of a type's tree, or nothing if some part of it has no match in the format.
std::optional<std::string> describe_type(cli::Connection& db, const std::string& name,
                                         const std::string& oid, const std::string& modifier,
                                         bool is_parquet) {
  cli::Result type = db.execute(
      "SELECT typtype, CASE WHEN typnamespace = 'pg_catalog'::regnamespace THEN typname END,"
      " typbasetype, typtypmod, typrelid, typelem, typreceive = 'array_recv'::regproc"
      " FROM pg_type WHERE oid = $1",
      {oid});
  std::string_view kind = type.at(0, 0);
  if (kind == "d") return describe_type(db, name, type.text(0, 2), type.text(0, 3), is_parquet);
  if (kind == "e") return type_node(name, "text", "-1", 0);
  if (type.at(0, 6) == "t") {
    auto element = describe_type(db, name, type.text(0, 5), modifier, is_parquet);
    return element ? type_node(name, "list", "-1", 1) + *element : element;
  }
  if (kind == "c") {
    cli::Result members = db.execute(
        "SELECT attname, atttypid, atttypmod FROM pg_attribute"
        " WHERE attrelid = $1 AND attnum > 0 AND NOT attisdropped ORDER BY attnum",
        {type.text(0, 4)});
    std::string frames = type_node(name, "struct", "-1", members.rows());
    for (int i = 0; i < members.rows(); ++i) {
      auto member =
          describe_type(db, members.text(i, 0), members.text(i, 1), members.text(i, 2), is_parquet);
      if (!member) return member;
      frames += *member;
    }
    return frames;
  }
  if (std::ranges::count(kArrowTypes, type.at(0, 1)) == 0) return std::nullopt;
  // Parquet's own interval has neither a sign nor microseconds.
  if (is_parquet && type.at(0, 1) == "interval") return std::nullopt;
  return type_node(name, type.at(0, 1), modifier, 0);
}

/// Most readers of Parquet know no decimal of more than 38 digits. Returns the modifier of the one
/// that holds the column's values, or -1.
std::string fit_decimal(const ExportTarget& target, const std::string& column) {
  return target.db
      .execute(concat(
          "SELECT CASE WHEN max(abs(n)) >= 10::numeric ^ (38 - max(scale(n))) OR max(scale(n)) > 38"
          " THEN -1 ELSE (38 << 16) + coalesce(max(scale(n)), 0) + 4 END FROM (SELECT ",
          column, " FROM (", target.query, ") AS exported) AS numbers (n)"))
      .text(0, 0);
}

class ArrowWriter final : public RowWriter {
 public:
  ArrowWriter(const ExportTarget& target, const std::string& container,
              const std::optional<std::string>& numeric_as)
      : process_(target.descriptor) {
    bool is_parquet = container == "parquet";
    append_frame(frames_, container);
    frames_ += type_node("", "struct", "-1", target.columns.columns());
    for (int i = 0; i < target.columns.columns(); ++i) {
      std::string name = PQfname(target.columns.get(), i);
      std::string& expression = expressions_.emplace_back(target.db.quote_identifier(name));
      auto describe = [&](const cli::Result& columns, int index) {
        return describe_type(target.db, name, format_number(PQftype(columns.get(), index)),
                             format_number(PQfmod(columns.get(), index)), is_parquet);
      };
      auto cast_to = [&](const std::string& type) {
        expression += "::" + type;
        return describe(target.db.execute("SELECT NULL::" + type), 0);
      };
      std::optional<std::string> tree = describe(target.columns, i);
      if ((numeric_as || is_parquet) && tree == type_node(name, "numeric", "-1", 0)) {
        tree = numeric_as ? cast_to(*numeric_as)
                          : type_node(name, "numeric", fit_decimal(target, expression), 0);
      }
      if (!tree) tree = cast_to("text");
      frames_ += tree.value();
    }
  }

  std::string copy_statement(const std::string& query) const override {
    return concat("COPY (SELECT ", join(expressions_, ", "), " FROM (", query,
                  ") AS exported) TO STDOUT (FORMAT binary)");
  }
  bool is_binary() const override { return true; }

  void write(std::string_view row) override {
    append_frame(frames_, row);
    if (frames_.size() >= (256 << 10)) send();
  }

  void flush() override {
    append_frame(frames_, "");
    send();
  }

  void finish() override {
    append_frame(frames_, kArrowEnd);
    send();
    if (!process_.end()) fail();
  }

 private:
  void send() {
    if (!process_.send(frames_)) fail();
    frames_.clear();
  }

  [[noreturn]] static void fail() { throw std::runtime_error("the output is incomplete"); }

  ArrowProcess process_;
  std::vector<std::string> expressions_;
  std::string frames_;
};

}  // namespace

std::unique_ptr<RowWriter> arrow_writer(const ExportTarget& target, const std::string& container,
                                        const std::optional<std::string>& numeric_as) {
  return std::make_unique<ArrowWriter>(target, container, numeric_as);
}

}  // namespace live_views::connect
