#pragma once

#include "pg/postgres.hpp"

/// Starts the definition of a function that SQL can call.
#define LIVE_VIEWS_SQL_FUNCTION(name)       \
  extern "C" {                              \
  PGDLLEXPORT Datum name(PG_FUNCTION_ARGS); \
  PG_FUNCTION_INFO_V1(name);                \
  }                                         \
  Datum name(PG_FUNCTION_ARGS)

namespace live_views::pg {

/// Prepares a set-returning function to put all its rows into a store. May raise.
inline ReturnSetInfo& return_rows(FunctionCallInfo call) {
  InitMaterializedSRF(call, 0);
  return *reinterpret_cast<ReturnSetInfo*>(call->resultinfo);
}

/// The time that lies an interval from now. May raise.
inline TimestampTz from_now(Datum interval) {
  return DatumGetTimestampTz(DirectFunctionCall2(
      timestamptz_pl_interval, TimestampTzGetDatum(GetCurrentTimestamp()), interval));
}

}  // namespace live_views::pg
