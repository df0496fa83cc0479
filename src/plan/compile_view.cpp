#include "plan/compile_view.hpp"

#include "pg/guard.hpp"
#include "plan/rewrite/inlining.hpp"

namespace live_views::plan {

scan::PlanParts compile_view(const catalog::Inputs& inputs,
                             const std::shared_ptr<engine::Context>& context) {
  if (inputs.opaque_function == nullptr) return compile(inputs.query, context);
  const catalog::Inputs inlined =
      pg::call([&] { return catalog::analyze_rewritten(inline_functions(inputs.query)); });
  if (inlined.opaque_function != nullptr) {
    throw eval::NotIncremental(std::string("function ") + inlined.opaque_function +
                               ", which reads a table, the catalogs or the clock");
  }
  return compile(inlined.query, context);
}

}  // namespace live_views::plan
