#include "eval/aggregates/method.hpp"

namespace live_views::eval {

Invocation::Invocation(Oid aggregate, Oid input_collation, Oid result, engine::Columns columns)
    : function(aggregate),
      collation(input_collation),
      result_type(result),
      arguments(std::move(columns)) {
  const char* function_name = pg::call([&] {
    Oid* types = nullptr;
    int count = 0;
    get_func_signature(function, &types, &count);
    if (count > 0) type = types[count - 1];
    HeapTuple tuple = SearchSysCache1(AGGFNOID, ObjectIdGetDatum(function));
    if (HeapTupleIsValid(tuple)) {
      const auto* definition = reinterpret_cast<Form_pg_aggregate>(GETSTRUCT(tuple));
      transition_function = definition->aggtransfn;
      final_function = definition->aggfinalfn;
      has_inverse = OidIsValid(definition->aggminvtransfn);
      sort_operator = definition->aggsortop;
      ReleaseSysCache(tuple);
    }
    return get_func_name(function);
  });
  if (function < FirstGenbkiObjectId) name = function_name;
}

std::optional<Method> incremental_method(const Invocation& call) {
  for (const auto family : {counting_method, decimal_method, float_method, ordered_method}) {
    if (std::optional<Method> method = family(call)) return method;
  }
  return std::nullopt;
}

MemoryContext result_memory() {
  static MemoryContext memory = nullptr;
  if (memory == nullptr) {
    memory = AllocSetContextCreate(TopMemoryContext, "live_views result", ALLOCSET_DEFAULT_SIZES);
  }
  return memory;
}

}  // namespace live_views::eval
