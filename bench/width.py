"""Views over awkward rows, and the functions that look at them, against REFRESH."""

import argparse

from harness.database import Database, temporary_database
from harness.server import temporary_server
from measuring import seconds_of, seconds_until_fresh

# Each gives the key and the payload of row `i`.
SHAPES = {
    "integer keys": ("i % 1000", "i::text"),
    "uuid keys": ("md5((i % 1000)::text)::uuid", "i::text"),
    "long text keys": ("repeat(md5((i % 1000)::text), 3)", "i::text"),
    "numeric keys": ("(i % 1000) / 7.0", "i::text"),
    "one hot key": ("CASE WHEN i % 10 = 0 THEN i % 1000 ELSE 1 END", "i::text"),
    "wide rows": ("i % 1000", "repeat(md5(i::text), 20)"),
    "1% TOASTed": ("i % 1000", "repeat(md5(i::text), CASE WHEN i % 100 = 0 THEN 9000 ELSE 1 END)"),
}
QUERY = """SELECT label, count(*), sum(amount), max(left(payload, 8))
           FROM facts JOIN labels USING (key) GROUP BY 1"""
LAYOUT = "{:<16}" + "{:>10}" * 8


def measure(db: Database, key: str, payload: str, rows: int) -> list[float]:
    db.execute(f"""
        CREATE TABLE facts AS SELECT i, {key} AS key, {payload} AS payload, i % 97 AS amount
          FROM generate_series(1, {rows}) i;
        CREATE TABLE labels AS SELECT key, min(i) % 20 AS label FROM facts GROUP BY 1;
        CREATE INDEX ON facts (i);
        ANALYZE facts, labels;
        CREATE MATERIALIZED VIEW v AS {QUERY}""")
    refresh = seconds_of(lambda: db.execute("REFRESH MATERIALIZED VIEW v"))
    load = seconds_until_fresh(db, lambda: db.execute(
        "ALTER MATERIALIZED VIEW v SET ACCESS METHOD live"))
    db.execute(f"UPDATE facts SET amount = amount + 1 WHERE i <= {rows // 100}")
    change = seconds_until_fresh(db, lambda: None)
    calls = [seconds_of(lambda: db.rows(f"SELECT * FROM live_views.{call}"))
             for call in ("status", "explain('v')", "verify('v')")]
    if differences := db.rows("SELECT * FROM live_views.verify('v')"):
        raise AssertionError(f"wrong rows: {differences}")
    drop = seconds_of(lambda: db.execute("DROP LIVE VIEW v"))
    db.execute("DROP TABLE facts, labels")
    return [refresh, load, change, *calls, drop]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", type=int, nargs="*", default=[1000, 300_000])
    sizes = parser.parse_args().rows
    with temporary_server({"fsync": "off"}) as server, temporary_database(server) as db:
        db.execute("CREATE LIVE VIEW keeps_the_worker AS SELECT 1")
        db.wait("keeps_the_worker")
        print(LAYOUT.format("in ms", "rows", "REFRESH", "load", "1% change", "status", "explain",
                            "verify", "DROP"))
        for name, (key, payload) in SHAPES.items():
            for rows in sizes:
                times = (f"{1000 * seconds:.1f}" for seconds in measure(db, key, payload, rows))
                print(LAYOUT.format(name, rows, *times), flush=True)
        server.log.check()


if __name__ == "__main__":
    main()
