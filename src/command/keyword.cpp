#include "command/keyword.hpp"

#include <utility>

#include <sys/mman.h>
#include <unistd.h>

#include <array>
#include <string_view>

extern "C" {
#include "common/keywords.h"
#include "parser/scanner.h"
}

namespace live_views::command {
namespace {

constexpr std::string_view kLive = "live";

ScanKeywordList original;
uint16* offsets = nullptr;
uint16 live_offset = 0;
int materialized_slot = 0;
int unlogged_slot = 0;
/// The slot that "live" takes if it is the next word, or none.
int slot_for_live = -1;

bool spells(std::string_view word, std::string_view keyword) {
  return word.size() == keyword.size() &&
         pg_strncasecmp(word.data(), keyword.data(), word.size()) == 0;
}

int slot_after(std::string_view word) {
  for (const char* keyword : {"on", "drop", "alter", "create", "refresh"}) {
    if (spells(word, keyword)) return materialized_slot;
  }
  return spells(word, "replace") ? unlogged_slot : -1;
}

int hash_word(const void* text, size_t length) {
  for (const int slot : {materialized_slot, unlogged_slot})
    offsets[slot] = original.kw_offsets[slot];
  const std::string_view word(static_cast<const char*>(text), length);
  const int slot = std::exchange(slot_for_live, slot_after(word));
  if (slot < 0 || !spells(word, kLive)) return original.hash(text, length);
  offsets[slot] = live_offset;
  return slot;
}

bool replace_keywords(const ScanKeywordList& list) {
  const auto page_size = static_cast<uintptr_t>(sysconf(_SC_PAGESIZE));
  auto* table = const_cast<ScanKeywordList*>(&ScanKeywords);
  char* page = reinterpret_cast<char*>(table) - reinterpret_cast<uintptr_t>(table) % page_size;
  const std::size_t length = reinterpret_cast<char*>(table + 1) - page;
  if (mprotect(page, length, PROT_READ | PROT_WRITE) != 0) return false;
  *table = list;
  mprotect(page, length, PROT_READ);
  return true;
}

bool has_live_before_view(const char* statement) {
  core_yy_extra_type extra;
  core_yyscan_t scanner = scanner_init(statement, &extra, &ScanKeywords, ScanKeywordTokens);
  extra.escape_string_warning = false;
  const int view = ScanKeywordTokens[ScanKeywordLookup("view", &original)];
  bool after_live = false;
  core_YYSTYPE value{};
  YYLTYPE location = 0;
  int token = 0;
  while ((token = core_yylex(&value, &location, scanner)) != 0 && token != view) {
    after_live = (token == ScanKeywordTokens[materialized_slot] ||
                  token == ScanKeywordTokens[unlogged_slot]) &&
                 value.keyword == kLive;
  }
  scanner_finish(scanner);
  return token == view && after_live;
}

}  // namespace

void install_keyword() {
  original = ScanKeywords;
  materialized_slot = ScanKeywordLookup("materialized", &original);
  unlogged_slot = ScanKeywordLookup("unlogged", &original);

  const int last = original.num_keywords - 1;
  live_offset = original.kw_offsets[last] + strlen(GetScanKeyword(last, &original)) + 1;
  auto* spellings =
      static_cast<char*>(MemoryContextAllocZero(TopMemoryContext, live_offset + kLive.size() + 1));
  std::ranges::copy(kLive, std::copy_n(original.kw_string, live_offset, spellings));
  offsets = static_cast<uint16*>(
      MemoryContextAlloc(TopMemoryContext, original.num_keywords * sizeof(uint16)));
  std::copy_n(original.kw_offsets, original.num_keywords, offsets);

  if (replace_keywords({spellings, offsets, hash_word, last + 1, original.max_kw_len}) &&
      has_live_before_view("DROP LIVE VIEW v") && !has_live_before_view("SELECT live view")) {
    return;
  }
  replace_keywords(original);
  offsets = nullptr;
  ereport(
      WARNING, errmsg("this server cannot be taught the words LIVE VIEW"),
      errhint("Write CREATE MATERIALIZED VIEW ... USING live, and set live_views.keyword = off."));
}

bool is_spelled_live(const PlannedStmt& statement, const char* source) {
  if (offsets == nullptr || source == nullptr) return false;
  const char* start = source + std::max(statement.stmt_location, 0);
  return has_live_before_view(statement.stmt_len > 0 ? pnstrdup(start, statement.stmt_len) : start);
}

}  // namespace live_views::command
