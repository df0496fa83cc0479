#include "read/verdict.hpp"

#include <gtest/gtest.h>

#include <set>
#include <string>
#include <vector>

namespace live_views::read {
namespace {

using enum Verdict;

struct Case {
  const char* name;
  ReadFacts facts;
  Verdict verdict;
};

const std::vector<Case> kCases = {
    {"quiet", {}, stored},
    {"quiet, with later DDL", {.knows_all_ddl = false}, stored_here},
    {"a commit that the snapshot does not see", {.is_quiet = false}, stored_here},
    {"a commit that the step lacks", {.is_quiet = false, .has_all_input = false}, wait},
    {"a step after the snapshot", {.sees_last_input = false}, stored_at_step},
    {"the same in a cursor", {.can_move_snapshot = false, .sees_last_input = false}, compute},
    {"the start of repeatable read", {.keeps_snapshot = true}, stored_at_step},
    {"later in repeatable read",
     {.keeps_snapshot = true,
      .can_move_snapshot = false,
      .stands_at_step = true,
      .sees_last_input = false},
     stored_here},
    {"repeatable read that began with a table",
     {.keeps_snapshot = true, .can_move_snapshot = false},
     stored},
    {"serializable", {.is_serializable = true}, compute},
    {"own write", {.has_written_table = true, .stands_at_step = true}, compute},
    {"own DDL", {.raises = true, .has_redefined_view = true}, compute},
    {"others' DDL", {.stands_at_step = true, .knows_catalogs = false}, wait},
    {"loading", {.is_live = false, .knows_catalogs = false}, compute},
    {"now()", {.uses_clock = true}, stored_at_step},
    {"now(), recomputed", {.uses_clock = true, .has_coarse_clock = true}, compute},
    {"stale on request", {.is_live = false, .accepts_age = true, .is_serializable = true}, stored},
    {"runaway", {.is_live = false, .raises = true}, raise},
    {"runaway, perhaps mended", {.is_live = false, .raises = true, .has_all_input = false}, wait},
    {"runaway, after an own write",
     {.is_live = false, .raises = true, .has_written_table = true},
     compute},
    {"standby", {.is_on_standby = true}, stored},
    {"standby, paused", {.is_live = false, .is_on_standby = true}, compute},
    {"standby, runaway", {.is_live = false, .raises = true, .is_on_standby = true}, raise},
    {"stopped worker, quiet", {.lacks_common_step = true, .is_worth_waiting_for = false}, stored},
    {"stopped worker, behind",
     {.is_quiet = false, .has_all_input = false, .is_worth_waiting_for = false},
     compute},
    {"stopped worker, with a step to move to",
     {.sees_last_input = false, .is_worth_waiting_for = false},
     stored_at_step},
    {"stopped worker, with none",
     {.sees_last_input = false, .lacks_common_step = true, .is_worth_waiting_for = false},
     compute},
};

TEST(Verdict, FollowsTheTable) {
  for (const Case& each : kCases) EXPECT_EQ(decide(each.facts).verdict, each.verdict) << each.name;
}

TEST(Verdict, EachCauseOfRunningTheQueryHasItsOwnReason) {
  std::set<std::string> reasons;
  for (const Case& each : kCases) {
    if (each.verdict == compute) reasons.insert(decide(each.facts).reason);
  }
  EXPECT_EQ(reasons.size(), 7U);
}

}  // namespace
}  // namespace live_views::read
