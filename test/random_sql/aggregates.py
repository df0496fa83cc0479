"""Calls of aggregates and window functions."""

from dataclasses import replace

from .scope import Value
from .tree import Sql, joined, optional
from .types import (ARRAY, BIGINT, BOOL, FLOAT, INT, INTERVAL, JSONB, NUMERIC, TEXT, TIMESTAMP)

# By result type, the (function, argument type) pairs that ignore the order of their input.
UNORDERED = {
    INT: [("bit_and", INT), ("bit_or", INT), ("bit_xor", INT)],
    BIGINT: [("sum", INT), ("sum", INT), ("count", INT), ("count", TEXT), ("count", NUMERIC),
             ("total", INT), ("bit_or", BIGINT)],
    NUMERIC: [("sum", NUMERIC), ("sum", NUMERIC), ("sum", BIGINT), ("avg", INT), ("avg", BIGINT),
              ("avg", NUMERIC), ("var_samp", INT), ("var_pop", NUMERIC), ("stddev_samp", NUMERIC),
              ("stddev_pop", BIGINT)],
    FLOAT: [("sum", FLOAT)],
    TEXT: [("avg", FLOAT)],  # Inexact floats become text, so that nothing adds them up.
    BOOL: [("bool_and", BOOL), ("bool_or", BOOL), ("every", BOOL)],
    INTERVAL: [("sum", INTERVAL), ("avg", INTERVAL)],
}
RANGE_OFFSETS = {INT: ["0", "1", "2"], NUMERIC: ["0", "0.5", "1"], FLOAT: ["0", "1"],
                 TIMESTAMP: ["interval '20 min'", "interval '3 days'"]}
EXCLUSIONS = ["CURRENT ROW", "GROUP", "TIES", "NO OTHERS"]


def _result(type_, *parts):
    return Value(Sql(*parts, simpler=[type_.null]), type_)


def _count_as(type_, call):
    """Any type can be had from a count, if only in a roundabout way."""
    if type_ is BIGINT:
        return _result(type_, call)
    if type_ is INT:
        return _result(type_, "(", call, " % 1000)::int")
    first, second, *_ = dict.fromkeys(type_.values)
    return _result(type_, "(CASE WHEN ", call, f" % 2 = 0 THEN '{first}'::{type_.name}"
                   f" ELSE '{second}' END)")


class Aggregates:
    def __init__(self, rng, expressions):
        self._rng = rng
        self._expressions = expressions

    def aggregate(self, type_, scope):
        # An aggregate of nothing but outer columns would belong to the outer query.
        scope = replace(scope, outer=[])
        kind = self._rng.choices([self._unordered, self._ordered, self._ordered_set], [7, 2, 1])[0]
        return kind(type_, scope, self._filter(scope))

    def window_functions(self, types, scope):
        """Functions that count or step over rows share one total order: under two orders, nothing
        would say which copy of a row gets which pair of results."""
        partition = self._partition(scope)
        total = Sql(partition, "ORDER BY ", joined(self._expressions.total_order(scope.values)))
        return [self._by_position(type_, scope, total) if self._rng.random() < 0.55
                else self._by_peers(type_, scope, self._rng.choice([partition, None]))
                for type_ in types]

    def ranking(self, scope):
        function = self._rng.choice(["row_number", "rank", "dense_rank"])
        keys = (self._expressions.total_order(scope.values) if function == "row_number"
                else self._some_order(scope))
        return Value(Sql(function, "() OVER (", self._partition(scope), "ORDER BY ", joined(keys),
                         ")"), BIGINT)

    def _filter(self, scope):
        if self._rng.random() < 0.8:
            return ""
        columns = scope.having([value for value in scope.values if value.is_column]).flat()
        return optional(" FILTER (WHERE ", self._expressions.value(BOOL, columns, 2).sql, ")")

    def _unordered(self, type_, scope, suffix, may_be_distinct=True):
        rng = self._rng
        if type_.has_extremes and (type_ not in UNORDERED or rng.random() < 0.35):
            argument = self._expressions.value(type_, scope)
            return _result(type_, rng.choice(["min(", "max("]), argument.sql, ")",
                           suffix).canonical()
        if type_ not in UNORDERED or (type_ in (INT, BIGINT) and rng.random() < 0.3):
            return _count_as(type_, Sql("count(*)", suffix))
        if type_ is INT and rng.random() < 0.7:
            return _count_as(INT, self._unordered(BIGINT, scope, suffix, may_be_distinct).sql)
        function, argument_type = rng.choice(UNORDERED[type_])
        argument = self._expressions.value(argument_type, scope)
        distinct = ""
        if may_be_distinct and rng.random() < 0.2:
            distinct = optional("DISTINCT ")
            argument = argument if function == "count" else argument.canonical()
        return _result(type_, function, "(", distinct, argument.sql, ")", suffix,
                       "::text" if type_ is TEXT else "")

    def _ordered(self, type_, scope, suffix):
        rng = self._rng
        argument = self._expressions.value(INT if type_ in (ARRAY, JSONB) else type_, scope.flat())
        # Parentheses and a cast, since a bare constant is no sort key and DISTINCT compares them.
        argument = Value(Sql("(", argument.sql, f")::{argument.type.name}"), argument.type)
        distinct = not type_.canonical and rng.random() < 0.25
        keys = argument.total_order(self._expressions.direction())
        if not distinct and rng.random() < 0.5:
            keys = self._some_order(scope) + keys
        inside = Sql("DISTINCT " if distinct else "", argument.sql,
                     ", ','" if type_ is TEXT else "", " ORDER BY ", joined(keys))
        return self._collection(type_, inside, suffix)

    def _collection(self, type_, inside, suffix):
        if type_ is TEXT:
            return _result(type_, "string_agg(", inside, ")", suffix)
        if type_ is ARRAY:
            return _result(type_, "(array_agg(", inside, ")", suffix, ")[1:4]::int[]")
        if type_ is JSONB:
            return _result(type_, "jsonb_build_object('all', jsonb_agg(", inside, ")", suffix, ")")
        return _result(type_, "(array_agg(", inside, ")", suffix, f")[{self._rng.randint(1, 2)}]")

    def _ordered_set(self, type_, scope, suffix):
        rng = self._rng
        fraction = rng.choice([0, 0.25, 0.5, 0.5, 0.9, 1])

        def call(function, argument):
            return Sql(function, " WITHIN GROUP (ORDER BY ", argument.sql,
                       self._expressions.direction(), ")", suffix)

        if type_ is TEXT and rng.random() < 0.6:
            argument = self._expressions.value(FLOAT, scope).canonical()
            function = rng.choice([f"percentile_cont({fraction})"] * 2 + ["cume_dist(1)"])
            return _result(TEXT, call(function, argument), "::text")
        if type_ is BIGINT and rng.random() < 0.6:
            function = rng.choice(["rank(2)", "dense_rank(2)"])
            return _result(BIGINT, call(function, self._expressions.value(INT, scope)))
        function = rng.choice(["mode()", f"percentile_disc({fraction})"])
        return _result(type_, call(function, self._expressions.value(type_, scope))).canonical()

    def _partition(self, scope):
        keys = [self._expressions.any_value(scope.flat()).sql
                for _ in range(self._rng.choice([0, 1, 1, 2]))]
        return optional("PARTITION BY ", joined(keys), " ") if keys else ""

    def _some_order(self, scope):
        return [Sql(self._rng.choice(scope.values).sql, self._expressions.direction())
                for _ in range(self._rng.choice([1, 1, 2]))]

    def _frame(self, mode, offsets):
        rng = self._rng
        bounds = ["UNBOUNDED PRECEDING", "{} PRECEDING", "CURRENT ROW", "{} FOLLOWING",
                  "UNBOUNDED FOLLOWING"]
        usable = range(5) if offsets else (0, 2, 4)
        start = rng.choice([bound for bound in usable if bound < 4])
        end = rng.choice([bound for bound in usable if bound >= max(start, 1)])
        first, last = (bounds[bound].format(rng.choice(offsets or [""])) for bound in (start, end))
        exclusion = optional(" EXCLUDE ", rng.choice(EXCLUSIONS)) if rng.random() < 0.25 else ""
        return optional(f" {mode} BETWEEN {first} AND {last}", exclusion)

    def _by_position(self, type_, scope, window):
        rng = self._rng
        scope = scope.flat()
        over = Sql(" OVER (", window, ")")
        framed = Sql(" OVER (", window, self._frame("ROWS", ["0", "1", "2", "3"]), ")")
        argument = self._expressions.value(type_, scope).sql
        kind = rng.random()
        if type_ in (INT, BIGINT) and kind < 0.25:
            function = rng.choice(["row_number()", "row_number()", f"ntile({rng.randint(1, 4)})"])
            return _count_as(type_, Sql("(", function, over, ")::bigint"))
        if kind < 0.5:
            more = rng.choice(["", "", ", 2", ", 0", ", -1", f", 1, {type_.literal(rng)}",
                               Sql(", ", self._expressions.value(INT, scope).sql)])
            return _result(type_, rng.choice(["lag(", "lead("]), argument, more, ")", over)
        if kind < 0.65:
            function, more = rng.choice([("first_value", ""), ("last_value", ""),
                                         ("nth_value", ", 2")])
            return _result(type_, function, "(", argument, more, ")", framed)
        if kind < 0.75:
            if type_ in (ARRAY, JSONB):
                argument = self._expressions.value(INT, scope).sql
            return self._collection(type_, Sql(argument, ", ','" if type_ is TEXT else ""), framed)
        return self._unordered(type_, scope, Sql(self._filter(scope), framed), False)

    def _by_peers(self, type_, scope, partition):
        rng = self._rng
        scope = scope.flat()
        partition = self._partition(scope) if partition is None else partition
        order = Sql("ORDER BY ", joined(self._some_order(scope)))
        if type_ in (INT, BIGINT, TEXT) and rng.random() < 0.4:
            over = Sql("() OVER (", partition, order, ")")
            if type_ is TEXT:
                return _result(TEXT, rng.choice(["percent_rank", "cume_dist"]), over, "::text")
            return _count_as(type_, Sql(rng.choice(["rank", "dense_rank"]), over))
        windows = ["", order, Sql(order, self._frame("GROUPS", ["0", "1", "2"])),
                   Sql(order, self._frame("RANGE", []))]
        if measurable := [value for value in scope.values if value.type in RANGE_OFFSETS]:
            key = rng.choice(measurable)
            windows += 2 * [Sql("ORDER BY ", key.sql, self._expressions.direction(),
                                self._frame("RANGE", RANGE_OFFSETS[key.type]))]
        over = Sql(self._filter(scope), " OVER (", partition, rng.choice(windows), ")")
        return self._unordered(type_, scope, over, False)
