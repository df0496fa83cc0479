#pragma once

// For functions that are not STRICT, since doing nothing for a NULL would hide a mistake. All of
// these may raise.

#include "pg/postgres.hpp"

namespace live_views::subscribe {

[[noreturn]] inline void raise_null_argument(const char* name) {
  ereport(ERROR, errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED), errmsg("%s must not be null", name));
}

inline Datum required_argument(FunctionCallInfo fcinfo, int position, const char* name) {
  if (PG_ARGISNULL(position)) raise_null_argument(name);
  return PG_GETARG_DATUM(position);
}

inline const char* required_text(FunctionCallInfo fcinfo, int position, const char* name) {
  return TextDatumGetCString(required_argument(fcinfo, position, name));
}

inline const char* optional_text(FunctionCallInfo fcinfo, int position) {
  return PG_ARGISNULL(position) ? nullptr : TextDatumGetCString(PG_GETARG_DATUM(position));
}

}  // namespace live_views::subscribe
