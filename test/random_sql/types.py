"""The types that queries use, with few enough values that joins match and groups fill."""

from dataclasses import dataclass

from collations import COLLATIONS

# Users' own types, functions and aggregates.
DEFINITIONS = [
    "CREATE EXTENSION citext",
    COLLATIONS,
    "CREATE TYPE mood AS ENUM ('sad', 'ok', 'glad')",
    "CREATE TYPE pair AS (n int, s text)",
    "CREATE DOMAIN small AS int CHECK (abs(VALUE) < 1000000)",
    "CREATE FUNCTION twice(n int) RETURNS int IMMUTABLE RETURN n * 2",
    "CREATE FUNCTION parity(n int) RETURNS text IMMUTABLE LANGUAGE plpgsql"
    " AS $$ BEGIN RETURN CASE WHEN n % 2 = 0 THEN 'a' ELSE 'b' END; END $$",
    "CREATE FUNCTION neighbours(n int) RETURNS SETOF int IMMUTABLE LANGUAGE plpgsql"
    " AS $$ BEGIN RETURN NEXT n - 1; RETURN NEXT n + 1; END $$",
    "CREATE AGGREGATE total(int) (sfunc = int84pl, stype = bigint, initcond = 0)",
]


@dataclass(frozen=True, eq=False)
class Type:
    name: str
    values: tuple
    weight: int = 1
    declarations: tuple = ()  # Other ways to declare a column that acts as this type.
    canonical: str | None = None  # Where equal values can differ: the one to stand for them all.
    has_extremes: bool = True  # min and max
    rare_values: tuple = ()

    def literal(self, rng):
        if rng.random() < 0.12:
            return self.null
        value = rng.choice(self.rare_values if self.rare_values and rng.random() < 0.1
                           else self.values)
        return value if self.name == "int" and value.isdigit() else f"'{value}'::{self.name}"

    @property
    def null(self):
        return f"NULL::{self.name}"


INT = Type("int", ("0", "1", "1", "2", "2", "3", "4"), 10, ("smallint", "small"),
           rare_values=("-1", "-3", "17"))
BIGINT = Type("bigint", ("0", "1", "2", "3"), 2,
              rare_values=("9223372036854775807", "-9223372036854775807", "4294967297"))
NUMERIC = Type("numeric", ("0", "1", "1.0", "1.00", "2", "2.5", "-0.125", "3.50"), 3,
               ("numeric(40, 2)",), "trim_scale({})", rare_values=("NaN", "1e25", "1e-20"))
FLOAT = Type("float8", ("0", "-0", "1", "2", "0.25", "-1.5", "1024"), 2, (), "({} + 0)",
             rare_values=("NaN", "Infinity", "-Infinity"))
TEXT = Type("text", ("a", "a", "b", "B", "ab", ""), 4, ("varchar", "text COLLATE linguistic"),
            rare_values=("é", "NULL", "a ", "x" * 130))
BOOL = Type("bool", ("t", "f"), 2, has_extremes=False)
TIMESTAMP = Type("timestamptz", ("2001-01-01 00:00Z", "2001-01-01 00:20Z", "2001-01-03 12:00Z",
                                 "2201-01-01 00:00Z", "2201-01-31 06:00Z"), 2)
DATE = Type("date", ("2001-01-01", "2001-01-03", "2201-01-01", "2201-01-31"))
INTERVAL = Type("interval", ("1 day", "24 hours", "1 mon", "30 days", "20 min"),
                canonical="justify_interval({})")
ARRAY = Type("int[]", ("{}", "{1}", "{1,1}", "{2,NULL}", "{3,1,2}"))
JSONB = Type("jsonb", ('{}', '{"n": 1}', '{"n": 2, "l": [1, 1]}', '{"n": null, "l": [3, null]}',
                       '{"s": "a", "l": []}'), has_extremes=False)
MOOD = Type("mood", ("sad", "ok", "glad"))
PAIR = Type("pair", ("(1,a)", "(1,)", "(2,b)", "(,)"), has_extremes=False)
CITEXT = Type("citext", ("a", "A", "b", "Ab", "aB"), canonical="lower({}::text)::citext")

TYPES = [INT, BIGINT, NUMERIC, FLOAT, TEXT, BOOL, TIMESTAMP, DATE, INTERVAL, ARRAY, JSONB, MOOD,
         PAIR, CITEXT]
BY_NAME = {type_.name: type_ for type_ in TYPES}


def random_type(rng):
    return rng.choices(TYPES, [type_.weight for type_ in TYPES])[0]
