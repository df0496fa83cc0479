"""Whole queries: set operations, CTEs, recursion, subqueries in expressions, and data errors."""

import itertools
from dataclasses import replace

from .aggregates import Aggregates
from .expressions import OPERATORS, Expressions, boolean
from .from_items import FromItems, numbered
from .scope import Relation, Value
from .selects import Select, limit_clause
from .tree import Sql, joined, optional
from .types import ARRAY, INT, random_type

SET_OPERATIONS = ["UNION", "UNION ALL", "UNION ALL", "INTERSECT", "INTERSECT ALL", "EXCEPT",
                  "EXCEPT ALL"]
# Each fails for some values of c0, with a SQLSTATE of its own.
FAILING = ["10 / (c0 - {k})", "c0::int + (2147483647 - {k} - 2)", "sqrt(c0::numeric * (4 - c0))",
           "replace(c0::text, '{k}', 'x')::int", "(SELECT t.a FROM {table} t WHERE t.b = c0)"]
FAILING_PLACES = ["SELECT *, {} AS risky FROM ", "SELECT sum({}) AS risky FROM ",
                  "SELECT c0, max({}) OVER (PARTITION BY c0) AS risky FROM "]


class Queries:
    """Makes one query. Each join or nested query takes one from the budget."""

    def __init__(self, rng, budget):
        self.rng = rng
        self.expressions = Expressions(rng, self)
        self.aggregates = Aggregates(rng, self.expressions)
        self.from_items = FromItems(rng, self.expressions, self)
        self._budget = budget
        self._numbers = itertools.count(1)

    def spend(self):
        self._budget -= 1
        return self._budget >= 0

    def new_name(self, prefix):
        return f"{prefix}{next(self._numbers)}"

    def random_types(self):
        """The first is an integer, so that any two relations can be joined."""
        return [INT] + [random_type(self.rng) for _ in range(self.rng.randint(0, 3))]

    def query(self, scope, types=None, canonical=False):
        types = types or self.random_types()
        if self.rng.random() < 0.25 and self.spend():
            kind = self.rng.choices([self._set_operation, self._with, self._with_recursive,
                                     self._rank_filter], [5, 2, 2, 1])[0]
            return kind(scope, types, canonical)
        return Select(self, scope, types, canonical).any_shape()

    def failing_query(self, scope, table):
        rng = self.rng
        failing = rng.choice(FAILING).format(k=rng.randint(0, 4), table=table)
        # OFFSET 0 keeps a constant c0 from being folded into an error that no row causes.
        return Sql(rng.choice(FAILING_PLACES).format(failing), "(SELECT * FROM (",
                   self.query(scope).sql, ") input OFFSET 0) fence")

    def scalar_subquery(self, type_, scope):
        if type_ is ARRAY and self.rng.random() < 0.7:
            rows = self.query(scope.inner(), [INT]).sql
            parts = ["(ARRAY(SELECT c0::int FROM (", rows, ") element ORDER BY 1))[1:4]"]
        else:
            parts = ["(", Select(self, scope.inner(), [type_]).at_most_one_row().sql, ")"]
        return Value(Sql(*parts, simpler=[type_.null]), type_)

    def subquery_condition(self, scope):
        rng = self.rng
        negation = rng.choice(["", "NOT "])
        if rng.random() < 0.35:
            return boolean(negation, "EXISTS (", self.query(scope.inner()).sql, ")")
        tested = [self.expressions.any_value(scope.flat()) for _ in range(rng.choice([1, 1, 1, 2]))]
        left = Sql("(", joined([value.sql for value in tested]), ")")
        if len(tested) == 1 and rng.random() < 0.25:
            return boolean(left, f" {rng.choice(OPERATORS)} ",
                           self.scalar_subquery(tested[0].type, scope).sql)
        test = (f" {negation}IN (" if rng.random() < 0.6
                else f" {rng.choice(OPERATORS)} {rng.choice(['ANY', 'ALL'])} (")
        return boolean(left, test, self.query(scope.inner(), [v.type for v in tested]).sql, ")")

    def _set_operation(self, scope, types, canonical):
        operation = self.rng.choice(SET_OPERATIONS)
        limited = self.rng.random() < 0.12
        canonical = canonical or limited or operation != "UNION ALL"
        left, right = (self.query(scope, types, canonical).sql for _ in range(2))
        order = joined([f"{n + 1}{self.expressions.direction()}" for n in range(len(types))])
        limit = optional(" ORDER BY ", order, limit_clause(self.rng)) if limited else ""
        return Relation(Sql("(", left, f") {operation} (", right, ")", limit,
                            simpler=[left, right], is_query=True), numbered(types))

    def _with(self, scope, types, canonical):
        name, body = self.new_name("w"), self.query(scope)
        how = self.rng.choice(["", "", "MATERIALIZED ", "NOT MATERIALIZED "])
        return self._using_cte(Sql(f"WITH {name} AS {how}(", body.sql, ") "),
                               Relation(name, body.columns), scope, types, canonical)

    def _using_cte(self, definition, cte, scope, types, canonical):
        likelier = replace(scope, relations=scope.relations + [cte] * 3 * len(scope.relations))
        select = Select(self, likelier, types, canonical).any_shape()
        return Relation(Sql(optional(definition), select.sql, is_query=True), select.columns)

    def _with_recursive(self, scope, types, canonical):
        """UNION ends because its values are few, and UNION ALL because it counts its depth."""
        rng = self.rng
        cte = Relation(self.new_name("r"), numbered([INT, INT]))
        seed = self.query(scope, [INT, INT]).sql
        previous, edges = self.from_items.aliased(cte), self.from_items.item(scope)
        both = scope.having(previous.values + edges.values)
        label = previous.values[1].sql
        link = self.expressions.link(previous.values[:1], edges.values, "=")
        following = self.expressions.value(INT, scope.having(edges.values).flat()).sql
        condition = self.expressions.condition(both, 0) if rng.random() < 0.3 else "true"
        if rng.random() < 0.65:
            union, start = "UNION", "c1::int"
            label = rng.choice([label, Sql(self.expressions.value(INT, both.flat()).sql, " % 3")])
        else:
            union, start = "UNION ALL", "0"
            label, condition = Sql(label, " + 1"), Sql(label, " < 2 AND ", condition)
        definition = Sql(
            f"WITH RECURSIVE {cte.sql}(c0, c1) AS (SELECT c0::int, {start} FROM (", seed,
            f") seed {union} SELECT (", following, " % 20)::int, (", label, ")::int FROM ",
            previous.sql, rng.choice([" JOIN ", " JOIN ", " JOIN ", " LEFT JOIN "]), edges.sql,
            " ON ", link, " WHERE ", condition, ") ")
        return self._using_cte(definition, cte, scope, types, canonical)

    def _rank_filter(self, scope, types, canonical):
        ranked = Select(self, scope, types, canonical).ranked()
        test = self.rng.choice(["<= 2", "= 1", "< 3", "= 2", "BETWEEN 2 AND 3"])
        return Relation(Sql("SELECT ", joined(numbered(types)), " FROM (", ranked.sql, ") ranked",
                            optional(f" WHERE c{len(types)} {test}"), is_query=True),
                        numbered(types))
