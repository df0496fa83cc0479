#include "worker/view/state.hpp"

#include <gtest/gtest.h>

namespace live_views::worker {

// The states only hold these.
class Definition {};
struct Operators {};

namespace {

constexpr Time kNow = seconds(1'000'000);
constexpr Time kMinute = seconds(60);

Failure failure(Cause cause) { return {{0, "it broke"}, cause}; }

class ViewStates : public testing::Test {
 protected:
  ViewState loading() const { return start_loading({definition_}, operators_, 7, false); }
  ViewState incremental() const { return finish_loading(std::get<Loading>(loading())); }
  ViewState fail(Cause cause, Time now = kNow, Time took = 0) {
    return operators_failed(incremental(), failure(cause), failures_, now, took);
  }

  DefinitionPtr definition_ = std::make_shared<Definition>();
  OperatorsPtr operators_ = std::make_shared<Operators>();
  Backoff failures_;
};

TEST_F(ViewStates, ALoadedViewKeepsItsPartsAndIsWrittenAtOnce) {
  ViewState state = incremental();
  EXPECT_EQ(definition_of(state), definition_);
  EXPECT_EQ(operators_of(state), operators_);
  EXPECT_LE(attempts_of(state)->next(), kNow);
  EXPECT_EQ(failure_of(state), nullptr);
}

TEST_F(ViewStates, StartingOverFreesTheOperatorsAndKeepsTheTables) {
  const ViewState state = start_over(incremental());
  EXPECT_EQ(std::get<Unbuilt>(state).definition, definition_);
  EXPECT_EQ(operators_.use_count(), 1);
}

TEST_F(ViewStates, AHugeChangeIsRecomputedEvenIfTheBuildIsRepeated) {
  const ViewState unbuilt = start_over(skip_huge_change(incremental()));
  const ViewState state = start_loading(std::get<Unbuilt>(unbuilt), operators_, 1, false);
  EXPECT_EQ(std::get<Loading>(state).rows, Loading::Rows::to_recompute);
}

TEST_F(ViewStates, NewPartitionsVoidWhatWasKnownOfTheStoredRows) {
  const ViewState marked = start_loading({definition_}, operators_, 7, true);
  ASSERT_EQ(std::get<Loading>(marked).rows, Loading::Rows::marked_clean);
  const auto changed = std::make_shared<Definition>();
  const Loading state = std::get<Loading>(resume_loading(marked, changed));
  EXPECT_EQ(state.rows, Loading::Rows::unknown);
  EXPECT_EQ(state.first_step, 7U);
  EXPECT_EQ(state.definition, changed);
  EXPECT_EQ(state.operators, operators_);
}

TEST_F(ViewStates, OperatorsAreRebuiltOnceAndThenRecomputedForAWhile) {
  EXPECT_TRUE(std::holds_alternative<Unbuilt>(fail(Cause::resources)));
  Time now = kNow;
  for (const int wait : {10, 20, 40, 60, 60}) {
    const Recomputing state = std::get<Recomputing>(fail(Cause::resources, now));
    EXPECT_EQ(state.reason, "operators that failed: it broke");
    EXPECT_EQ(state.rebuild_at - now, seconds(wait));
    now = state.rebuild_at;
  }
  EXPECT_TRUE(std::holds_alternative<Unbuilt>(fail(Cause::resources, now + 11 * kMinute)));
}

TEST_F(ViewStates, GivingWayIsNoFailure) {
  for (int times = 0; times < 3; ++times) {
    EXPECT_TRUE(std::holds_alternative<Unbuilt>(fail(Cause::gave_way)));
  }
  EXPECT_FALSE(failures_.has_failed_lately(kNow));
}

TEST_F(ViewStates, AViewThatStallsOthersMoves) {
  EXPECT_TRUE(std::holds_alternative<Moving>(fail(Cause::stall)));
  EXPECT_TRUE(std::holds_alternative<Moving>(
      analysis_failed(Unbuilt(), failure(Cause::stall), failures_, kNow)));
}

TEST_F(ViewStates, ATimeoutIsRetriedWithinAMinuteHoweverLongItTook) {
  EXPECT_EQ(std::get<Failed>(fail(Cause::timeout, kNow, seconds(2))).attempts.next(),
            kNow + seconds(20));
  EXPECT_EQ(std::get<Failed>(fail(Cause::timeout, kNow, seconds(2))).attempts.next(),
            kNow + seconds(40));
  EXPECT_EQ(std::get<Failed>(fail(Cause::timeout, kNow, 100 * kMinute)).attempts.next(),
            kNow + kMinute);
}

TEST_F(ViewStates, ALimitStandsUntilThereIsInput) {
  Failed state = std::get<Failed>(fail(Cause::limit, kNow, seconds(1)));
  EXPECT_EQ(state.attempts.next(), kNever);
  state.attempts.is_needed = true;
  EXPECT_EQ(state.attempts.next(), kNow + seconds(10));
}

TEST_F(ViewStates, AnAnalysisIsRepeatedOnlyIfItsErrorMayPass) {
  const auto retry_at = [&](Cause cause) {
    return std::get<Invalid>(analysis_failed(loading(), failure(cause), failures_, kNow)).retry_at;
  };
  EXPECT_EQ(retry_at(Cause::data), kNever);
  EXPECT_EQ(retry_at(Cause::resources), kNow + seconds(1));
}

TEST_F(ViewStates, RetryingEndsEveryWait) {
  EXPECT_TRUE(std::holds_alternative<Unbuilt>(retry_now(fail(Cause::timeout))));
  EXPECT_TRUE(std::holds_alternative<Unbuilt>(retry_now(fail(Cause::internal))));
  EXPECT_TRUE(std::holds_alternative<Unbuilt>(retry_now(Invalid{failure(Cause::data)})));
  ViewState state = incremental();
  attempts_of(state)->fail(failure(Cause::resources), kNow, seconds(5));
  state = retry_now(state);
  EXPECT_LE(attempts_of(state)->next(), kNow);
  EXPECT_NE(failure_of(state), nullptr);
}

TEST_F(ViewStates, RetryingLeavesAHealthyViewAlone) {
  ViewState state = start_recomputing({definition_}, "a volatile function", 1, false);
  attempts_of(state)->succeed(kNow, seconds(1));
  state = retry_now(state);
  EXPECT_EQ(std::get<Recomputing>(state).attempts.next(), kNever);
  EXPECT_TRUE(std::holds_alternative<Paused>(retry_now(Paused())));
}

TEST(Attempts, ALockIsNoErrorAndIsRetriedSoon) {
  Attempts attempts;
  attempts.fail(failure(Cause::lock), kNow, seconds(9));
  EXPECT_FALSE(attempts.failure);
  EXPECT_EQ(attempts.next(), kNow + milliseconds(5));
}

TEST(Attempts, AnObstacleThatWasNotConfirmedIsTriedWhenItExpires) {
  Attempts attempts;
  attempts.fail(failure(Cause::data), kNow, 0);
  EXPECT_EQ(attempts.next(), kNever);
  attempts.recheck_at = kNow + kMinute;
  EXPECT_EQ(attempts.next(), kNow + kMinute);
}

TEST(Attempts, AQueryRestsThreeTimesAsLongAsItRan) {
  Attempts attempts;
  attempts.fail(failure(Cause::data), kNow, 0);
  attempts.succeed(kNow, seconds(2));
  EXPECT_FALSE(attempts.failure);
  attempts.is_needed = true;
  EXPECT_EQ(attempts.next(), kNow + seconds(6));
}

}  // namespace
}  // namespace live_views::worker
