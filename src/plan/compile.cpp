#include "plan/compile.hpp"

#include "eval/not_incremental.hpp"

namespace live_views::plan {

engine::OperatorPtr compile(Query* /*query*/, const std::shared_ptr<engine::Context>& /*context*/) {
  throw eval::NotIncremental("this query");
}

void install_hooks() {}

}  // namespace live_views::plan
