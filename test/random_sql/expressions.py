"""Scalar expressions and conditions. In a template, <type> is any expression of that type."""

import re

from .scope import Value
from .tree import Sql, joined
from .types import BOOL, BY_NAME, INT, random_type

TEMPLATES = {
    "int": ["(<int> + <int>)", "(<int> - <int>)", "(<int> % 10 * (<int> % 10))", "(<int> % 3)",
            "abs(<int>)", "(10 / nullif(<int>, 0))", "length(<text>)", "(<bigint> % 100)::int",
            "twice(<int>)", "(<bool>)::int", "cardinality(<int[]>)", "(<int[]>)[1]", "(<pair>).n",
            "(<jsonb> ->> 'n')::int"],
    "bigint": ["(<int>)::bigint", "(<bigint> / 2)", "(<bigint> % 5 + <int>)"],
    "numeric": ["(<int>)::numeric", "(<numeric> + <numeric>)", "(<numeric> * <int>)",
                "round(<numeric>, 1)", "(<bigint> * 0.5)", "(<numeric> / 3)",
                "nullif(<numeric>, 1)", "(CASE WHEN <bool> THEN 'Infinity' ELSE <numeric> END)"],
    "float8": ["(<int>)::float8", "(<float8> + <float8>)", "(- <float8>)", "(<float8> * 2)"],
    "text": ["(<int>)::text", "(<text> || <text>)", "upper(<text>)", "left(<text>, 1)",
             "parity(<int>)", "(<jsonb> ->> 's')", "(<numeric>)::text", "(<mood>)::text",
             "(<pair>).s", "to_char(<timestamptz>, 'YYYY-MM-DD HH24')"],
    "bool": ["(<bool> AND <bool>)", "(<bool> OR <bool>)", "(<bool> OR <bool>)", "(NOT <bool>)",
             "(<bool> IS NOT TRUE)", "(<int> BETWEEN <int> AND <int>)", "(<int> IN (1, 2, <int>))",
             "(<int> = ANY (<int[]>::int[]))", "(<int> < <numeric>)", "(<int> = <bigint>)",
             "(<text> LIKE 'a%')", "(<jsonb> ? 'l')", "(<int[]> && <int[]>)"],
    "timestamptz": ["('2001-01-01Z'::timestamptz + <int> % 50 * interval '25 min')",
                    "date_bin('1 hour', <timestamptz>, '2000-01-01Z')",
                    "(<timestamptz> + interval '1 mon')", "(<date>)::timestamptz"],
    "date": ["('2001-01-01'::date + <int> % 50)", "(<timestamptz>)::date"],
    "interval": ["make_interval(hours => <int> % 50 * 12)", "(<interval> + <interval>)"],
    "int[]": ["ARRAY[<int>, <int>]::int[]", "(<int[]> || (<int>)::int)"],
    "jsonb": ["jsonb_build_object('n', <int>, 'l', coalesce(<int[]>, '{}'))",
              "(<jsonb> || <jsonb>)",
              "convert_from(convert_to((<jsonb>)::text, 'UTF8'), 'UTF8')::jsonb"],
    "mood": ["('{sad,ok,glad}'::mood[])[<int>]"],
    "pair": ["coalesce(ROW(<int>, parity(<int>))::pair)"],
    "citext": ['(<text> COLLATE "default")::citext'],
}
FOR_ANY_TYPE = ["coalesce(<same>, <same>)", "(CASE WHEN <bool> THEN <same> ELSE <same> END)",
                "greatest(<same>, <same>)"]
CLOCK_CONDITIONS = ["(<timestamptz> > now() - interval '5 min')", "(now() >= <timestamptz>)",
                    "(<timestamptz> + interval '1 day' < now())", "(<date> <= current_date)",
                    "(current_date - 7 < <date>)", "(now() - <timestamptz> < <interval>)",
                    "(<int> >= <date> - current_date)", "(<timestamptz> > now() - <interval>)",
                    "(extract(epoch FROM now() - <timestamptz>) > 300)",
                    "(now() BETWEEN <timestamptz> AND <timestamptz>)"]
OPERATORS = ["=", "=", "<>", "<", "<=", ">", ">="]
DIRECTIONS = ["", "", " DESC", " NULLS FIRST", " DESC NULLS LAST"]


def fill(template, type_, make):
    """A value from a template, with `make(name)` giving a Value for each <name>."""
    parts = re.split(r"<([\w\[\]]+)>", template)
    arguments = [make(name) for name in parts[1::2]]
    parts[1::2] = [argument.sql for argument in arguments]
    simpler = [argument.sql for argument in arguments if argument.type is type_]
    constants = ["true", "false"] if type_ is BOOL else [type_.null]
    return Value(Sql(*parts, simpler=constants + simpler), type_)


def boolean(*parts, simpler=()):
    return Sql("(", *parts, ")", simpler=["true", "false", *simpler])


class Expressions:
    def __init__(self, rng, queries=None):
        self._rng = rng
        self._queries = queries

    def value(self, type_, scope, depth=1):
        rng = self._rng
        if type_ is not BOOL and rng.random() < 0.08 and self._may_nest(scope):
            return self._queries.scalar_subquery(type_, scope)
        candidates = self._candidates(type_, scope)
        if depth > 0 and (not candidates or rng.random() < 0.3):
            return self._compound(type_, scope, depth - 1)
        if candidates and rng.random() < 0.92:
            return rng.choice(candidates)
        return Value(Sql(type_.literal(rng)), type_)

    def any_value(self, scope, depth=1):
        return self.value(self.likely_type(scope), scope, depth)

    def likely_type(self, scope):
        return self._rng.choice(scope.values).type if scope.values else random_type(self._rng)

    def condition(self, scope, depth=1):
        """Unlike other booleans, a condition may read the clock."""
        rng = self._rng
        if depth > 0 and rng.random() < 0.3:
            sides = [self.condition(scope, depth - 1) for _ in range(2)]
            return boolean(joined(sides, rng.choice([" AND ", " OR "])), simpler=sides)
        if rng.random() < 0.35 and self._may_nest(scope):
            return self._queries.subquery_condition(scope)
        if rng.random() < 0.05:
            return fill(rng.choice(CLOCK_CONDITIONS), BOOL,
                        lambda name: self.value(BY_NAME[name], scope.flat())).sql
        return self._compound(BOOL, scope, 1).sql

    def link(self, left, right, operator=None):
        """Compares a value on the left with one of its type on the right."""
        pairs = [(a, b) for a in left for b in right if a.type is b.type]
        if not pairs:
            return Sql("true")
        a, b = self._rng.choice(pairs)
        offset = " + 1" if a.type is INT and self._rng.random() < 0.15 else ""
        return boolean(a.sql, f" {operator or self._rng.choice(OPERATORS)} ", b.sql, offset)

    def total_order(self, values):
        shuffled = self._rng.sample(values, len(values))
        return [key for value in shuffled for key in value.total_order(self.direction())]

    def direction(self):
        return self._rng.choice(DIRECTIONS)

    def _candidates(self, type_, scope):
        values = scope.outer if scope.outer and self._rng.random() < 0.12 else scope.values
        return [value for value in values if value.type is type_]

    def _may_nest(self, scope):
        return scope.allows_subqueries and self._queries and self._queries.spend()

    def _compound(self, type_, scope, depth):
        rng = self._rng
        if type_ is BOOL and rng.random() < 0.7:
            return Value(self._comparison(scope, depth), BOOL)
        template = rng.choice(FOR_ANY_TYPE if rng.random() < 0.25 else TEMPLATES[type_.name])
        return fill(template, type_,
                    lambda name: self.value(BY_NAME.get(name, type_), scope, depth))

    def _comparison(self, scope, depth):
        rng = self._rng
        if rng.random() < 0.08 and self._may_nest(scope):
            return self._queries.subquery_condition(scope)
        left = self.any_value(scope, depth)
        if rng.random() < 0.2:
            return boolean(left.sql, rng.choice([" IS NULL", " IS NOT NULL", " IS NOT NULL"]))
        right = self.value(left.type, scope, depth).sql
        if right is left.sql or rng.random() < 0.4:
            right = left.type.literal(rng)
        operator = rng.choice([*OPERATORS, "<>", "<=", ">=", "IS DISTINCT FROM",
                               "IS DISTINCT FROM", "IS NOT DISTINCT FROM"])
        return boolean(left.sql, f" {operator} ", right)
