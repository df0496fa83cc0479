"""A table with a column of each type that a built-in aggregate takes, and seeded changes to it."""

# Each expression makes a value from the small integer n. Equal values are identical, and floats
# add without rounding, so that results do not depend on the order of rows.
COLUMNS = {
    "smallint": ("i2", "n * 300"),
    "integer": ("i4", "n * n * n"),
    "bigint": ("i8", "n * 92233720368547758"),
    "numeric": ("num", "round(n::numeric ^ (1 + abs(n) % 23) / 7, abs(n) % 6)"),
    "real": ("f4", "n / 4.0"),
    "double precision": ("f8", "n * 3 / 8.0"),
    "money": ("cash", "n * 1.25"),
    "interval": ("span", "make_interval(months => n / 9, days => n % 9, secs => n * 7.5)"),
    "boolean": ("flag", "n > -45"),
    "bit": ("bits", "(n | 1024)::bit(11)"),
    "oid": ("object", "n"),
    "date": ("day", "date '2000-01-10' + n"),
    "time without time zone": ("clock", "time '12:00' + n * interval '7 min'"),
    "time with time zone": ("zoned", "timetz '12:00+02' + n * interval '7 min'"),
    "timestamp without time zone": ("stamp", "timestamp '2021-01-30' + n * interval '5 hours'"),
    "timestamp with time zone": ("moment", "timestamptz '2021-03-14Z' + n * interval '47 min'"),
    "text": ("words", "repeat(chr(65 + abs(n) % 58), 1 + abs(n) % 12) || n"),
    "character": ("padded", "n::text"),
    "bytea": ("raw", "int4send(n)"),
    "tid": ("place", "format('(%s,%s)', abs(n) / 5, abs(n) % 5)::tid"),
    "inet": ("address", "inet '10.0.1.0' + n"),
    "pg_lsn": ("lsn", "pg_lsn '1/0' + n"),
    "xid8": ("xact", "(1000 + n)::text::xid8"),
    "uuid": ("token", "md5(n::text)::uuid"),
    "jsonb": ("document", "jsonb_build_object('n', n)"),
    "xml": ("markup", "xmlelement(name n, n)"),
    "mood": ("feeling", "(enum_range(NULL::mood))[1 + abs(n) % 3]"),
    "integer[]": ("pair", "ARRAY[n % 5, n]"),
    "int4range": ("stretch", "int4range(n - 90, n + 90)"),
    "int4multirange": ("stretches", "int4multirange(int4range(n, n + 2), int4range(200, 300 + n))"),
}
DECLARED = {"bit": "bit(11)", "character": "char(5)"}


class Sample:
    """The table `sample` has a key `id`, a group `g` and an order `k` with ties and NULLs."""

    def __init__(self, db, rows, groups):
        self.db = db
        self.groups = groups
        self.views = {}
        columns = ", ".join(f"{name} {DECLARED.get(kind, kind)}"
                            for kind, (name, _) in COLUMNS.items())
        db.execute(f"""
            CREATE TYPE mood AS ENUM ('sad', 'calm', 'glad');
            CREATE TABLE sample (id serial PRIMARY KEY, g int, k int, {columns});
            SELECT setseed(0.25)""")
        self.insert(rows)

    def insert(self, rows):
        values = ", ".join(
            f"(SELECT {value} FROM (SELECT floor(random() * 100)::int - 50 + 0 * i OFFSET 0) r(n)"
            f" WHERE random() > 0.1)" for _, value in COLUMNS.values())
        self.db.execute(f"""
            INSERT INTO sample
            SELECT nextval('sample_id_seq'), nullif(floor(random() ^ 3 * {self.groups}), 1),
                   nullif(floor(random() * 40), 7), {values}
            FROM generate_series(1, {rows}) i""")

    def add_view(self, query):
        name = f"view_{len(self.views)}"
        self.db.execute(f"CREATE LIVE VIEW {name} AS {query}")
        self.views[name] = query

    def check(self):
        for name, query in self.views.items():
            try:
                self.db.assert_stored_equals_query(name, query)
                self.db.assert_incremental(name)
            except AssertionError as failure:
                raise AssertionError(f"{query}\n{failure}") from None

    def check_under_changes(self):
        some = "id IN (SELECT id FROM (SELECT id FROM sample ORDER BY id) s ORDER BY random() LIMIT"
        self.check()
        for change in (1, f"DELETE FROM sample WHERE {some} 1)",
                       f"UPDATE sample SET k = k + 3 WHERE {some} 2)",
                       f"UPDATE sample SET i4 = i4 + 1, num = -num, g = 0 WHERE {some} 2)",
                       "DELETE FROM sample WHERE id % 3 > 0", 20,
                       "DELETE FROM sample WHERE id > 3", "DELETE FROM sample", 2):
            if isinstance(change, int):
                self.insert(change)
            else:
                self.db.execute(change)
            self.check()


def check_steps(db, queries, steps):
    """Compares a live view of each query with the query, at first and after each step."""
    for number, query in enumerate(queries):
        db.execute(f"CREATE LIVE VIEW stepped_{number} AS {query}")
    for step in ["SELECT", *steps]:
        db.execute(step)
        for number, query in enumerate(queries):
            print(step, query)
            db.assert_stored_equals_query(f"stepped_{number}", query)
            db.assert_incremental(f"stepped_{number}")
