#include "subscribe/json_rows.hpp"

#include <string_view>

#include "eval/datum.hpp"
#include "subscribe/refusal.hpp"

namespace live_views::subscribe {
namespace {

JsonbValue json_string(const char* characters, std::size_t length) {
  JsonbValue json{};
  json.type = jbvString;
  json.val.string.val = const_cast<char*>(characters);
  json.val.string.len = length;
  return json;
}

JsonbValue json_number(Numeric number) {
  JsonbValue json{};
  json.type = jbvNumeric;
  json.val.numeric = number;
  return json;
}

JsonbValue unpack_jsonb(Jsonb* packed) {
  JsonbValue json{};
  if (JsonbExtractScalar(&packed->root, &json)) return json;
  JsonbToJsonbValue(packed, &json);
  JsonbParseState* state = nullptr;
  return *pushJsonbValue(&state, WJB_ELEM, &json);
}

JsonbValue json_of_text_form(Oid type, Datum value) {
  Oid output = InvalidOid;
  bool is_varlena = false;
  getTypeOutputInfo(type, &output, &is_varlena);
  const char* form = OidOutputFunctionCall(output, value);
  return json_string(form, strlen(form));
}

}  // namespace

JsonRows::JsonRows(TupleDesc descriptor, const Bitmapset* columns) {
  auto* fields = static_cast<Field*>(palloc0(descriptor->natts * sizeof(Field)));
  std::size_t count = 0;
  for (int column = 0; column < descriptor->natts; ++column) {
    if (!bms_is_member(column, columns)) continue;
    const auto* attribute = TupleDescAttr(descriptor, column);
    Field& field = fields[count++];
    field.name = pstrdup(NameStr(attribute->attname));
    field.column = column;
    field.type = attribute->atttypid;
    // to_jsonb takes its argument's type from the expression that calls it.
    List* arguments = lappend(NIL, makeNullConst(field.type, -1, InvalidOid));
    fmgr_info(F_TO_JSONB, &field.to_jsonb);
    field.to_jsonb.fn_expr = reinterpret_cast<Node*>(makeFuncExpr(
        F_TO_JSONB, JSONBOID, arguments, InvalidOid, InvalidOid, COERCE_EXPLICIT_CALL));
  }
  fields_ = {fields, count};
  std::ranges::sort(fields_, {}, [](const Field& field) {
    return std::pair(strlen(field.name), std::string_view(field.name));
  });
  pairs_ = static_cast<JsonbPair*>(palloc0(count * sizeof(JsonbPair)));
  for (std::size_t index = 0; index < count; ++index) {
    pairs_[index].key = json_string(fields_[index].name, strlen(fields_[index].name));
  }
}

JsonbValue JsonRows::convert_value(Field& field, engine::Value value) const {
  JsonbValue json{};
  json.type = jbvNull;
  if (value.is_null()) return json;
  const Datum datum = eval::to_datum(value);
  switch (field.type) {
    case BOOLOID:
      json.type = jbvBool;
      json.val.boolean = DatumGetBool(datum);
      return json;
    case INT2OID:
    case INT4OID:
    case INT8OID: return json_number(int64_to_numeric(value.integer()));
    case TEXTOID:
    case VARCHAROID:
    case BPCHAROID: return json_string(value.data() + VARHDRSZ, value.size() - VARHDRSZ);
    case NUMERICOID: {
      const Numeric number = DatumGetNumeric(datum);
      if (!numeric_is_nan(number) && !numeric_is_inf(number)) return json_number(number);
      break;
    }
    default: break;
  }
  const auto to_jsonb = [&] {
    return unpack_jsonb(DatumGetJsonbP(FunctionCall1(&field.to_jsonb, datum)));
  };
  if (!expects_refusals_) return to_jsonb();
  // Packing it, as its row will be, finds a value that is nested too deeply for the stack.
  const bool refused = is_refused([&] {
    json = to_jsonb();
    JsonbValueToJsonb(&json);
  });
  return refused ? json_of_text_form(field.type, datum) : json;
}

Datum JsonRows::convert(engine::Row row) const {
  for (std::size_t index = 0; index < fields_.size(); ++index) {
    pairs_[index].value = convert_value(fields_[index], row[fields_[index].column]);
  }
  JsonbValue object{};
  object.type = jbvObject;
  object.val.object.nPairs = fields_.size();
  object.val.object.pairs = pairs_;
  return JsonbPGetDatum(JsonbValueToJsonb(&object));
}

}  // namespace live_views::subscribe
