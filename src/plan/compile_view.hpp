#pragma once

#include "catalog/inputs.hpp"
#include "eval/not_incremental.hpp"
#include "plan/compile.hpp"

namespace live_views::plan {

/// `compile`, unless the query has inputs that no operator can follow.
inline engine::OperatorPtr compile_view(const catalog::Inputs& inputs,
                                        const std::shared_ptr<engine::Context>& context) {
  if (inputs.opaque_function != nullptr) {
    throw eval::NotIncremental(std::string("function ") + inputs.opaque_function +
                               ", which reads a table or the clock");
  }
  return compile(inputs.query, context);
}

}  // namespace live_views::plan
