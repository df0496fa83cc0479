"""Window functions and their frames against PostgreSQL's own answers."""

import itertools

import psycopg
import pytest

from typed_sample import Sample, check_steps

CALLS = {
    "row_number": [""], "rank": [""], "dense_rank": [""], "percent_rank": [""], "cume_dist": [""],
    "ntile": ["4", "1000", "NULL", "nullif(k, 0)"],
    "lag": ["words", "i4, 3", "num, -2, 0.50", "i4, k % 3, id", "i4, NULL", "i4, 0"],
    "lead": ["pair", "i4, 2147483647", "span, 2, span"],
    "first_value": ["words"], "last_value": ["num"], "nth_value": ["i4, 3", "words, 1 + k % 4"],
}
BOUNDS = ["UNBOUNDED PRECEDING", "3 PRECEDING", "1 PRECEDING", "CURRENT ROW", "0 FOLLOWING",
          "2 FOLLOWING", "UNBOUNDED FOLLOWING"]
EXCLUSIONS = ["NO OTHERS", "CURRENT ROW", "GROUP", "TIES"]


def window_query(calls, window):
    targets = ", ".join(f"{call} OVER w AS c{number}" for number, call in enumerate(calls))
    return f"SELECT id, {targets} FROM sample WINDOW w AS ({window})"


def test_every_window_function(db):
    sample = Sample(db, rows=200, groups=4)
    for (name,) in db.rows("SELECT DISTINCT proname FROM pg_proc WHERE prokind = 'w'"):
        for arguments in CALLS[name]:
            sample.add_view(window_query([f"{name}({arguments})"], "PARTITION BY g ORDER BY k, id"))
    for window in ("ORDER BY k DESC", "PARTITION BY g", "PARTITION BY flag ORDER BY num, words"):
        sample.add_view(window_query(["rank()", "dense_rank()", "percent_rank()", "cume_dist()"],
                                     window))
    sample.check_under_changes()


@pytest.mark.parametrize("unit", ["ROWS", "RANGE", "GROUPS"])
def test_every_frame(db, unit):
    sample = Sample(db, rows=130, groups=2)
    orders = itertools.cycle(["k", "k DESC", "k NULLS FIRST", "k DESC NULLS LAST", "k"])
    frames = [*itertools.combinations(BOUNDS, 2), ("CURRENT ROW", "CURRENT ROW"),
              ("1 PRECEDING", "3 PRECEDING"), ("2 FOLLOWING", "1 FOLLOWING")]
    # Peers are in no set order, so what depends on their order reads only what they share.
    calls = ["count(*)", "sum(num)", "max(words)", "avg(i4) FILTER (WHERE flag)", "first_value(k)",
             "last_value(k)", "nth_value(k, 4)", "array_agg(k)"]
    for (start, end), exclusion in itertools.product(frames, EXCLUSIONS):
        order = next(orders) + (", id" if unit == "ROWS" else "")
        frame = f"{unit} BETWEEN {start} AND {end} EXCLUDE {exclusion}"
        sample.add_view(window_query(calls, f"PARTITION BY g ORDER BY {order} {frame}"))
    sample.check_under_changes()


def test_aggregates_over_windows(db):
    sample = Sample(db, rows=150, groups=3)
    db.execute("""
        CREATE FUNCTION previous(anyelement) RETURNS anyelement
            WINDOW IMMUTABLE STRICT LANGUAGE internal AS 'window_lag';
        CREATE FUNCTION fold(bigint, int) RETURNS bigint IMMUTABLE LANGUAGE sql
            AS 'SELECT ($1 * 31 + coalesce($2, 7)) % 1000003';
        CREATE AGGREGATE checksum(int) (sfunc = fold, stype = bigint, initcond = 1);
        CREATE AGGREGATE drifting(float8) (sfunc = float8pl, stype = float8,
            msfunc = float8pl, minvfunc = float8mi, mstype = float8)""")
    exact = ["sum(i8)", "avg(span)", "sum(cash)", "stddev(num)", "var_pop(i2)", "bool_and(flag)",
             "bit_xor(bits)", "bit_and(i4)", "min(feeling)", "count(words)", "sum(f8)"]
    ordered = ["sum(f8 / 7)", "stddev(f4)", "corr(f8, f4)", "string_agg(words, ',')",
               "jsonb_agg(k) FILTER (WHERE flag)", "checksum(i4)"]
    for frame in ("", "ROWS 4 PRECEDING", "GROUPS BETWEEN 1 FOLLOWING AND UNBOUNDED FOLLOWING"):
        for calls in (exact, ordered, ["previous(words)"], ["drifting(f8 / 7)"]):
            sample.add_view(window_query(calls, f"PARTITION BY g ORDER BY k, id {frame}"))
    sample.add_view(window_query(exact, "PARTITION BY g"))
    sample.add_view(window_query(["max(i4)"], ""))
    sample.check_under_changes()


def test_ranges_of_every_type(db):
    db.execute("SET TimeZone = 'America/New_York'")
    sample = Sample(db, rows=200, groups=2)
    offsets = [("i2", "900"), ("i8", "9223372036854775807"), ("num", "50.5"), ("f4", "1.5"),
               ("f8", "'Infinity'"), ("day", "'3 days'"), ("clock", "'20 min'"),
               ("zoned", "'20 min'"), ("span", "'2 days'"), ("stamp", "'1 day'"),
               ("stamp", "'1 month'"), ("moment", "'90 min'"), ("moment", "'1 day'")]
    for (column, offset), direction in itertools.product(offsets, ["ASC", "DESC"]):
        frame = f"RANGE BETWEEN {offset} PRECEDING AND {offset} FOLLOWING"
        sample.add_view(window_query(["sum(id)", f"array_agg({column})"],
                                     f"ORDER BY {column} {direction} {frame}"))
    sample.check_under_changes()


def test_a_bound_never_moves_back(db):
    """A month after any of the last days of January is the last day of February."""
    db.execute("""CREATE TABLE t AS SELECT generate_series(timestamp '2021-01-27', '2021-03-02',
                                                           '5 hours') AS at""")
    check_steps(db, ["""SELECT at, count(*) OVER (ORDER BY at
                        RANGE BETWEEN CURRENT ROW AND '1 month' FOLLOWING) FROM t"""],
                ["INSERT INTO t VALUES ('2021-01-28 23:59')",
                 "INSERT INTO t VALUES ('2021-02-28 23:00')",
                 "DELETE FROM t WHERE at = '2021-01-28 23:59'"])


def test_rank_filters(db):
    sample = Sample(db, rows=250, groups=3)
    for name, condition in itertools.product(["row_number", "rank", "dense_rank"],
                                             ["<= 30", "< 1", "= 2"]):
        order = "k, id" if name == "row_number" else "k"
        calls = [f"{name}()", "sum(i4)", "cume_dist()"]
        query = window_query(calls, f"PARTITION BY g ORDER BY {order}")
        sample.add_view(f"SELECT * FROM ({query}) ranked WHERE c0 {condition}")
    sample.check_under_changes()


@pytest.mark.parametrize("call", ["nth_value(id, n) OVER (ORDER BY id ROWS 2 PRECEDING)",
                                  "array_agg(array_fill(1, ARRAY[n])) OVER (ORDER BY id ROWS 1 "
                                  "PRECEDING)"])
def test_a_failing_partition_heals(db, call):
    db.execute("CREATE TABLE t AS SELECT generate_series(1, 100) AS id, 2 AS n")
    db.execute(f"CREATE LIVE VIEW v AS SELECT id, {call} FROM t")
    db.assert_stored_equals_query("v")
    db.execute("UPDATE t SET n = 0 WHERE id = 50")
    with pytest.raises(psycopg.DataError):
        db.rows("TABLE v")
    db.execute("DELETE FROM t WHERE id IN (50, 70)")
    db.assert_stored_equals_query("v")
    db.assert_incremental("v")


@pytest.mark.parametrize("frame", ["1 FOLLOWING AND UNBOUNDED FOLLOWING",
                                   "UNBOUNDED PRECEDING AND 1 PRECEDING"])
def test_ties_excluded_from_a_frame_without_the_current_row(db, frame):
    db.execute("CREATE TABLE peers (a int); INSERT INTO peers VALUES (1), (1), (1), (2), (2), (3)")
    db.execute(f"""
        CREATE LIVE VIEW picked AS
        SELECT a, first_value(a) OVER w, nth_value(a, 2) OVER w, last_value(a) OVER w FROM peers
        WINDOW w AS (ORDER BY a ROWS BETWEEN {frame} EXCLUDE TIES)""")
    db.assert_stored_equals_query("picked")
    db.execute("UPDATE peers SET a = 3 WHERE a = 2")
    db.assert_stored_equals_query("picked")
