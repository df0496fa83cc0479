"""The views that scaling.py times, over facts(id, grp, val, at, doc) and groups(grp, floor)."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Construct:
    """`change` is made to the row with the highest val, and changes few rows of the result."""
    query: str
    change: str = "val = val / 2 + 5"
    beneath: str | None = None  # The query of a live view named `beneath`.
    runs_query: bool = False  # The executor confirms an error, which takes as long as the query.


SMALL_MOVE = "val = val - 15"  # Past one neighbour, so that other rows keep their ranks.
BY_GROUP = "PARTITION BY grp ORDER BY val"

CONSTRUCTS = {
    "inner-join": Construct("SELECT id, val, floor FROM facts JOIN groups USING (grp)"),
    "left-join": Construct(
        "SELECT g.grp, id, val FROM groups g LEFT JOIN facts f ON f.grp = g.grp AND val > floor"),
    "full-join": Construct(
        "SELECT a.id AS a, b.id AS b FROM facts a FULL JOIN facts b ON a.val = b.val + 10"),
    "range-join": Construct(
        "SELECT a.id AS a, b.id AS b FROM facts a JOIN facts b"
        " ON b.grp = a.grp AND b.val > a.val AND b.val <= a.val + 10"),
    "exists": Construct(
        "SELECT grp FROM groups g"
        " WHERE EXISTS (SELECT FROM facts f WHERE f.grp = g.grp AND val > floor)"),
    "not-in": Construct("SELECT id FROM facts WHERE val + 10 NOT IN (SELECT val FROM facts)"),
    "scalar-subquery": Construct(
        "SELECT grp, (SELECT max(val) FROM facts f WHERE f.grp = g.grp) FROM groups g"),
    "holds-maximum": Construct(
        "SELECT id FROM facts JOIN (SELECT grp, max(val) AS val FROM facts GROUP BY grp) m"
        " USING (grp, val)"),
    "above-average": Construct(
        "SELECT id FROM facts WHERE val > (SELECT avg(val) FROM facts)"),
    "union": Construct("SELECT grp, val FROM facts UNION SELECT grp, floor FROM groups"),
    "except-all": Construct(
        "SELECT grp, val % 4 AS rest FROM facts EXCEPT ALL SELECT grp, 0 FROM groups"),
    "distinct-on": Construct("SELECT DISTINCT ON (grp) grp, id FROM facts ORDER BY grp, val DESC"),
    "sums": Construct(
        "SELECT grp, sum(val), avg(val::float8), var_samp(val), bit_or(val), bool_and(val > 0)"
        " FROM facts GROUP BY grp"),
    "extremes": Construct(
        "SELECT grp, min(val), max(val), count(DISTINCT val) FROM facts GROUP BY grp"),
    "median": Construct(
        "SELECT grp, percentile_cont(0.5) WITHIN GROUP (ORDER BY val) FROM facts GROUP BY grp"),
    "rollup": Construct("SELECT grp, sum(val), max(val) FROM facts GROUP BY ROLLUP (grp)"),
    "top-k": Construct("SELECT id, val FROM facts ORDER BY val DESC LIMIT 10 OFFSET 5"),
    "lateral-top-k": Construct(
        "SELECT grp, id FROM groups g, LATERAL"
        " (SELECT id FROM facts f WHERE f.grp = g.grp ORDER BY val DESC LIMIT 3) best"),
    "rank-filter": Construct(
        f"SELECT * FROM (SELECT id, rank() OVER ({BY_GROUP} DESC) FROM facts) r WHERE rank <= 3"),
    "lag": Construct(f"SELECT id, lag(val) OVER ({BY_GROUP}) FROM facts"),
    "rank": Construct(f"SELECT id, rank() OVER ({BY_GROUP}) FROM facts", SMALL_MOVE),
    "bounded-frame": Construct(
        f"SELECT id, sum(val) OVER ({BY_GROUP} ROWS 3 PRECEDING) FROM facts"),
    # Each group is a binary tree, and the change cuts off a leaf.
    "recursion": Construct(
        "WITH RECURSIVE reached AS (SELECT grp, floor, floor AS val FROM groups UNION"
        " SELECT f.grp, floor, f.val FROM reached r, (VALUES (10), (20)) child(step), facts f"
        " WHERE f.grp = r.grp AND f.val = 2 * r.val - floor + step) TABLE reached"),
    "set-returning": Construct(
        "SELECT grp, key, sum(value::int) FROM facts, jsonb_each_text(doc) GROUP BY grp, key",
        """doc = '{"other": 1}'"""),
    "time": Construct(
        "SELECT grp, count(*) FROM facts WHERE at > now() - interval '1 day' GROUP BY grp",
        "at = at - interval '2 days'"),
    "view-on-view": Construct("SELECT grp, max(val) FROM beneath GROUP BY grp",
                              beneath="SELECT grp, val FROM facts"),
    "user-function": Construct("SELECT grp, max(halved(val)) FROM facts GROUP BY grp"),
    "error-and-repair": Construct("SELECT grp, sum(1000 / val) FROM facts GROUP BY grp", "val = 0",
                                  runs_query=True),
}
