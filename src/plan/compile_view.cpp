#include "plan/compile_view.hpp"

#include "catalog/function_inputs.hpp"
#include "pg/guard.hpp"
#include "pg/nodes.hpp"
#include "plan/inlining.hpp"

namespace live_views::plan {

engine::OperatorPtr compile_view(const catalog::Inputs& inputs,
                                 const std::shared_ptr<engine::Context>& context) {
  if (inputs.opaque_function == nullptr) return compile(inputs.query, context);
  catalog::Inputs inlined;
  pg::call([&] {
    inlined.query = inline_functions(inputs.query);
    catalog::add_tree(inlined, pg::as_node(inlined.query), {});
  });
  if (inlined.opaque_function != nullptr) {
    throw eval::NotIncremental(std::string("function ") + inlined.opaque_function +
                               ", which reads a table, the catalogs or the clock");
  }
  return compile(inlined.query, context);
}

}  // namespace live_views::plan
