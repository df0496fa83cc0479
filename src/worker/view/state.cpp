#include "worker/view/state.hpp"

namespace live_views::worker {
namespace {

constexpr Time kWaitForLock = milliseconds(5);
constexpr Time kShortestRetry = seconds(1);
constexpr Time kShortestRebuild = seconds(5);

/// The next attempt will likely fail too, so the wait is longer than a rest.
constexpr Time wait_after_failure(Time took) { return 10 * took; }

}  // namespace

Time Attempts::next() const {
  if (is_needed || (failure && failure->may_pass())) return backoff.until();
  return std::max(recheck_at, backoff.until());
}

void Attempts::succeed(Time now, Time took) {
  *this = {.is_needed = false};
  if (took != 0) backoff.rest(now, took);
}

void Attempts::fail(Failure reason, Time now, Time took) {
  is_needed = reason.is_delay();
  if (reason.is_delay()) return backoff.wait(now, kWaitForLock);
  if (reason.may_pass()) {
    backoff.fail(now, std::max(wait_after_failure(took), kShortestRetry));
  } else {
    backoff.wait(now, wait_after_failure(took));
  }
  failure = std::move(reason);
}

const DefinitionPtr& definition_of(const ViewState& state) {
  static const DefinitionPtr kNone;
  const auto get = [](const auto& each) -> const DefinitionPtr& {
    if constexpr (requires { each.definition; }) return each.definition;
    return kNone;
  };
  return std::visit(get, state);
}

const OperatorsPtr& operators_of(const ViewState& state) {
  static const OperatorsPtr kNone;
  if (const auto* loading = std::get_if<Loading>(&state)) return loading->operators;
  if (const auto* incremental = std::get_if<Incremental>(&state)) return incremental->operators;
  return kNone;
}

Attempts* attempts_of(ViewState& state) {
  const auto get = [](auto& each) -> Attempts* {
    if constexpr (requires { each.attempts; }) return &each.attempts;
    return nullptr;
  };
  return std::visit(get, state);
}

const Failure* failure_of(const ViewState& state) {
  if (const auto* invalid = std::get_if<Invalid>(&state)) return &invalid->failure;
  const Attempts* attempts = attempts_of(const_cast<ViewState&>(state));
  return attempts != nullptr && attempts->failure ? &*attempts->failure : nullptr;
}

ViewState start_over(const ViewState& state) {
  const auto* unbuilt = std::get_if<Unbuilt>(&state);
  return Unbuilt{definition_of(state), unbuilt != nullptr && unbuilt->recompute_first};
}

ViewState skip_huge_change(const ViewState& state) {
  return Unbuilt{.definition = definition_of(state), .recompute_first = true};
}

ViewState start_loading(Unbuilt state, OperatorsPtr operators, std::uint64_t first_step,
                        bool is_marked_clean) {
  Loading loading{std::move(state.definition), std::move(operators), first_step};
  if (state.recompute_first) loading.rows = Loading::Rows::to_recompute;
  if (is_marked_clean) loading.rows = Loading::Rows::marked_clean;
  return loading;
}

ViewState start_recomputing(Unbuilt state, std::string reason, std::uint64_t first_step,
                            bool is_marked_clean) {
  return Recomputing{std::move(state.definition), std::move(reason), first_step, is_marked_clean};
}

ViewState finish_loading(Loading state) {
  return Incremental{std::move(state.definition), std::move(state.operators)};
}

ViewState resume_loading(const ViewState& state, DefinitionPtr definition) {
  const auto* loading = std::get_if<Loading>(&state);
  return Loading{std::move(definition), operators_of(state),
                 loading == nullptr ? 0 : loading->first_step};
}

ViewState operators_failed(const ViewState& state, Failure failure, Backoff& failures, Time now,
                           Time took) {
  if (failure.cause == Cause::gave_way) return start_over(state);
  if (failure.cause == Cause::stall) return Moving{definition_of(state)};
  if (failure.cause == Cause::timeout || failure.cause == Cause::limit) {
    Failed failed{definition_of(state), {.backoff = failures}};
    failed.attempts.fail(std::move(failure), now, took);
    failures = failed.attempts.backoff;
    return failed;
  }
  const bool is_first = !failures.has_failed_lately(now);
  failures.fail(now, std::max(wait_after_failure(took), kShortestRebuild));
  if (is_first) return start_over(state);
  const auto* loading = std::get_if<Loading>(&state);
  return Recomputing{.definition = definition_of(state),
                     .reason = std::string("operators that failed: ") + failure.error.what(),
                     .first_step = loading == nullptr ? 0 : loading->first_step,
                     .rebuild_at = failures.until()};
}

ViewState analysis_failed(const ViewState& state, Failure failure, Backoff& failures, Time now) {
  if (failure.cause == Cause::stall) return Moving{definition_of(state)};
  if (!failure.may_pass()) return Invalid{std::move(failure)};
  failures.fail(now, kShortestRetry);
  return Invalid{std::move(failure), failures.until()};
}

ViewState retry_now(ViewState state) {
  const auto* recomputing = std::get_if<Recomputing>(&state);
  if (recomputing != nullptr && recomputing->rebuild_at != kNever) return start_over(state);
  if (std::holds_alternative<Failed>(state) || std::holds_alternative<Invalid>(state)) {
    return start_over(state);
  }
  if (Attempts* attempts = attempts_of(state); attempts != nullptr && attempts->failure) {
    attempts->is_needed = true;
    attempts->backoff.reset();
  }
  return state;
}

}  // namespace live_views::worker
