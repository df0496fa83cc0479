#include "eval/clock_words.hpp"

#include <array>
#include <map>
#include <span>
#include <string>
#include <utility>

extern "C" {
#include "utils/datetime.h"
#include "utils/tzparser.h"
}

namespace live_views::eval {
namespace {

constexpr std::array kClockWords = {"now", "today", "tomorrow", "yesterday"};

/// One file of abbreviations. The tables are never freed, since the server may be using either.
struct Abbreviations {
  TimeZoneAbbrevTable* plain = nullptr;
  TimeZoneAbbrevTable* with_clock_words = nullptr;
  DynamicZoneAbbrev* trace = nullptr;
};

const Abbreviations* watched = nullptr;

DynamicZoneAbbrev* zone_of(TimeZoneAbbrevTable* table, const datetkn& token) {
  return reinterpret_cast<DynamicZoneAbbrev*>(reinterpret_cast<char*>(table) + token.value);
}

Abbreviations load_abbreviations(const char* file) {
  Abbreviations loaded{load_tzoffsets(file)};
  if (loaded.plain == nullptr) elog(ERROR, "could not load time zone abbreviations \"%s\"", file);
  auto* entries = static_cast<tzEntry*>(
      palloc0(sizeof(tzEntry) * (loaded.plain->numabbrevs + kClockWords.size())));
  tzEntry* end = entries;
  for (datetkn& token : std::span(loaded.plain->abbrevs, loaded.plain->numabbrevs)) {
    char* zone = token.type == DYNTZ ? zone_of(loaded.plain, token)->zone : nullptr;
    *end++ = {token.token, zone, token.value, token.type == DTZ, 0, nullptr};
  }
  for (const char* word : kClockWords)
    *end++ = {pstrdup(word), pstrdup("GMT"), 0, false, 0, nullptr};
  std::sort(entries, end, [](const tzEntry& left, const tzEntry& right) {
    return strcmp(left.abbrev, right.abbrev) < 0;
  });
  TimeZoneAbbrevTable* table = ConvertTimeZoneAbbrevs(entries, static_cast<int>(end - entries));
  if (table == nullptr) ereport(ERROR, errcode(ERRCODE_OUT_OF_MEMORY), errmsg("out of memory"));
  // All the words share one zone, so that there is one trace to look at.
  const datetkn* first = nullptr;
  for (datetkn& token : std::span(table->abbrevs, table->numabbrevs)) {
    if (token.type != DYNTZ || std::ranges::count(kClockWords, std::string_view(token.token)) == 0)
      continue;
    if (first == nullptr) first = &token;
    token.value = first->value;
    loaded.trace = zone_of(table, token);
  }
  loaded.with_clock_words = table;
  return loaded;
}

}  // namespace

void watch_clock_words() {
  static std::map<std::string, Abbreviations, std::less<>> known;
  const char* file = GetConfigOption("timezone_abbreviations", false, false);
  auto found = known.find(file);
  if (found == known.end()) {
    const Abbreviations loaded = load_abbreviations(file);
    found = known.emplace(file, loaded).first;
  }
  watched = &found->second;
  watched->trace->tz = nullptr;
  InstallTimeZoneAbbrevs(watched->with_clock_words);
}

bool stop_watching_clock_words() {
  const Abbreviations* was_watched = std::exchange(watched, nullptr);
  if (was_watched == nullptr) return false;
  InstallTimeZoneAbbrevs(was_watched->plain);
  return was_watched->trace->tz != nullptr;
}

void reject_clock_words() {
  if (watched == nullptr || watched->trace->tz == nullptr) return;
  ereport(ERROR, errcode(ERRCODE_INVALID_DATETIME_FORMAT), errmsg("the text names the clock"));
}

}  // namespace live_views::eval
