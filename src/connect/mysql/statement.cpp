#include "connect/mysql/statement.hpp"

#include <cctype>

#include "connect/format/text.hpp"

namespace live_views::connect {
namespace {

/// Twice this must fit the server's max_allowed_packet.
constexpr std::size_t kMaxConvertedBytes = 1 << 20;

/// Whether the name stands in the text as a word, in any letter case.
bool mentions(std::string_view text, std::string_view name) {
  std::string statement = to_lower(text);
  std::string word = to_lower(name);
  // A name that needs more than letters may be spelled in ways that we cannot foresee.
  auto is_plain = [](unsigned char c) { return std::isalnum(c) || c == '_' || c == '$'; };
  if (word.find_first_of("`\"") != word.npos) return true;
  for (std::size_t at = 0; (at = statement.find(word, at)) != statement.npos; ++at) {
    if ((at == 0 || !is_plain(statement[at - 1])) && !is_plain(statement[at + word.size()]))
      return true;
  }
  return false;
}

/// The same for a name in any script, and a statement in its client's character set.
bool mentions(const BinlogEvent& statement, const std::string& name, MysqlConnection& server) {
  if (mentions(statement.body, name)) return true;
  if (is_ascii(name) || is_ascii(statement.body)) return false;
  if (statement.body.size() > kMaxConvertedBytes) return true;
  auto charsets =
      server.query("SELECT character_set_name FROM information_schema.collations WHERE id = " +
                   format_number(statement.collation));
  if (charsets.empty()) return true;
  MysqlConnection::Row lower = server.query(
      concat("SELECT LOWER(CONVERT(CONVERT(", mysql_literal(statement.body, "binary"), " USING ",
             charsets[0][0], ") USING utf8mb4)), LOWER(", mysql_literal(name), ")"))[0];
  return lower[0].empty() || mentions(lower[0], lower[1]);
}

/// Statements that name a table and leave its rows and columns alone.
bool is_harmless(std::string_view statement) {
  std::string start = to_lower(trim(statement).substr(0, 24));
  for (const char* verb : {"analyze ", "optimize ", "flush ", "grant ", "revoke ", "savepoint ",
                           "create index ", "create unique index ", "create table "}) {
    if (start.starts_with(verb)) return true;
  }
  return false;
}

}  // namespace

bool may_change(const BinlogEvent& statement, const MysqlTable& table, MysqlConnection& server) {
  std::string_view text = statement.body;
  if (is_harmless(text)) return false;
  bool drops_database = (mentions(text, "drop") || mentions(text, "replace")) &&
                        (mentions(text, "database") || mentions(text, "schema"));
  return mentions(statement, table.name, server) ||
         (drops_database && mentions(statement, table.database, server));
}

}  // namespace live_views::connect
