// live_views.subscribe, subscribe_rows and subscribe_by_key.

#include "pg/sql_function.hpp"
#include "read/view_wait.hpp"
#include "subscribe/arguments.hpp"
#include "subscribe/reader.hpp"
#include "subscribe/subscription_table.hpp"

namespace live_views::subscribe {
namespace {

TimestampTz deadline_after(Datum wait) {
  const TimestampTz now = GetCurrentTimestamp();
  const TimestampTz deadline = pg::from_now(wait);
  if (deadline < now) {
    ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE), errmsg("wait must not be negative"));
  }
  return deadline;
}

void start_from_subscription(Request& request, const char* name) {
  const Subscription subscription = own_subscription(name);
  if (view_of(subscription.cursor.stream) != request.view) {
    ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
            errmsg("subscription \"%s\" belongs to another view", name));
  }
  if (request.after) return;
  request.after = subscription.cursor;
  request.subscription = name;
  request.snapshot = subscription.snapshot_due;
}

/// All forms have the same arguments from `after`, which is at `first`, onwards.
Request read_request(FunctionCallInfo fcinfo, Oid view, int first) {
  read::require_readable_view(view);
  Request request{};
  request.view = view;
  request.statement = pg::return_rows(fcinfo).econtext->ecxt_estate;
  if (const char* after = optional_text(fcinfo, first)) request.after = parse_cursor(after);
  request.deadline = deadline_after(required_argument(fcinfo, first + 1, "wait"));
  request.max_rows = PG_ARGISNULL(first + 2) ? PG_INT64_MAX : PG_GETARG_INT64(first + 2);
  if (request.max_rows < 1) {
    ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE), errmsg("max_rows must be positive"));
  }
  request.snapshot =
      DatumGetBool(required_argument(fcinfo, first + 3, "snapshot")) && !request.after;
  if (const char* name = optional_text(fcinfo, first + 4)) start_from_subscription(request, name);
  return request;
}

template <class Form, class... Arguments>
Datum respond(FunctionCallInfo fcinfo, const Request& request, Arguments... arguments) {
  pg::entry([&] {
    Form output(*reinterpret_cast<ReturnSetInfo*>(fcinfo->resultinfo), arguments...);
    Reader reader(request, output);
    pg::call([&] { reader.run(); });
  });
  return 0;
}

Oid view_argument(FunctionCallInfo fcinfo) {
  return DatumGetObjectId(required_argument(fcinfo, 0, "view"));
}

Oid view_of_row_type(Oid type) {
  const Oid view = get_typ_typrelid(type);
  if (!OidIsValid(view)) {
    ereport(ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
            errmsg("type %s is not the row type of a live view", format_type_be(type)),
            errhint("Name the view by its type, as in subscribe_rows(NULL::my_view)."));
  }
  return view;
}

}  // namespace
}  // namespace live_views::subscribe

LIVE_VIEWS_SQL_FUNCTION(live_views_subscribe) {
  using namespace live_views::subscribe;
  return respond<JsonbOutput>(fcinfo, read_request(fcinfo, view_argument(fcinfo), 1));
}

LIVE_VIEWS_SQL_FUNCTION(live_views_subscribe_rows) {
  using namespace live_views::subscribe;
  const Oid view = view_of_row_type(get_fn_expr_argtype(fcinfo->flinfo, 0));
  return respond<RowOutput>(fcinfo, read_request(fcinfo, view, 1));
}

LIVE_VIEWS_SQL_FUNCTION(live_views_subscribe_by_key) {
  using namespace live_views::subscribe;
  ArrayType* key = PG_ARGISNULL(1) ? nullptr : PG_GETARG_ARRAYTYPE_P(1);
  return respond<KeyedOutput>(fcinfo, read_request(fcinfo, view_argument(fcinfo), 2), key);
}
