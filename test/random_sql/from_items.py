"""FROM clauses: tables, joins, subqueries, VALUES and set-returning functions."""

from dataclasses import dataclass, replace

from .expressions import boolean, fill
from .scope import Relation, Value
from .tree import Sql, droppable, joined
from .types import BIGINT, BY_NAME, INT, JSONB, TEXT

FUNCTIONS = [
    ("unnest(<int[]>)", [INT]),
    ("generate_series(1, <int> % 4)", [INT]),
    ("neighbours(<int>)", [INT]),
    ("jsonb_array_elements_text(<jsonb> -> 'l')", [TEXT]),
    ("jsonb_each_text(<jsonb>)", [TEXT, TEXT]),
    ("jsonb_each(jsonb_build_object('a', <jsonb>, 'b', <jsonb>) - <text>)", [TEXT, JSONB]),
    ("jsonb_array_elements(jsonb_build_array(coalesce(<jsonb>, '{}'), '{}'::jsonb))", [JSONB]),
    ("ROWS FROM (unnest(<int[]>), generate_series(1, 2))", [INT, INT]),
    ("ROWS FROM (jsonb_to_record(<jsonb>) AS (n int, s text))", [INT, TEXT]),
]


def numbered(types):
    return {f"c{index}": type_ for index, type_ in enumerate(types)}


@dataclass(frozen=True)
class FromItem:
    sql: Sql
    values: list


class FromItems:
    def __init__(self, rng, expressions, queries):
        self._rng = rng
        self._expressions = expressions
        self._queries = queries

    def item(self, scope):
        rng = self._rng
        if rng.random() < 0.6 and self._queries.spend():
            return rng.choices([self._join, self._derived, self._lateral, self._function,
                                self._join_using], [10, 8, 3, 2, 1])[0](scope)
        if rng.random() < 0.03:
            return self._values()
        return self.aliased(rng.choice(scope.relations))

    def aliased(self, relation):
        alias = self._queries.new_name("x")
        return FromItem(Sql(relation.sql, f" {alias}"), relation.values(alias))

    def subquery(self, query):
        return self.aliased(Relation(Sql("(", query.sql, ")"), query.columns))

    def _derived(self, scope):
        return self.subquery(self._queries.query(scope))

    def _values(self):
        rng = self._rng
        types = self._queries.random_types()
        rows = [f"({', '.join(type_.literal(rng) for type_ in types)})"
                for _ in range(rng.randint(1, 4))]
        columns = {f"column{index}": type_ for index, type_ in enumerate(types, 1)}
        return self.aliased(Relation(Sql("(VALUES ", droppable(rows), ")"), columns))

    def _join(self, scope):
        rng = self._rng
        left, right = self.item(scope), self.item(scope)
        kind = rng.choices(["JOIN", "LEFT JOIN", "RIGHT JOIN", "FULL JOIN", "CROSS JOIN"],
                           [8, 6, 2, 3, 1])[0]
        if kind == "CROSS JOIN":
            return self._combine(left, kind, right)
        return self._combine(left, kind, right, " ON ", self._on(left, kind, right, scope))

    def _on(self, left, kind, right, scope):
        rng = self._rng
        scope = scope.having(left.values + right.values)

        def link(operator=None):
            return self._expressions.link(left.values, right.values, operator)

        # PostgreSQL runs a full join only on an equality.
        shape = 0 if kind == "FULL JOIN" else rng.random()
        if shape < 0.65:
            terms = [link("=")]
        elif shape < 0.85:
            terms = [link()] if rng.random() < 0.5 else [link(">="), link("<")]
        elif shape < 0.9:
            terms = [link("IS NOT DISTINCT FROM")]
        else:
            terms = [boolean(link("="), " OR ", self._expressions.condition(scope, 0))]
        if rng.random() < 0.3:
            terms.append(link() if rng.random() < 0.4 else self._expressions.condition(scope, 0))
        return droppable(terms, " AND ")

    def _join_using(self, scope):
        sides = [self.subquery(self._queries.query(scope)) for _ in range(2)]
        alias = self._queries.new_name("x")
        kind = self._rng.choice(["JOIN", "LEFT JOIN", "FULL JOIN"])
        join = self._combine(sides[0], kind, sides[1], f" USING (c0) AS {alias}")
        return replace(join, values=join.values + 2 * [Value(Sql(f"{alias}.c0"), INT, True)])

    def _lateral(self, scope):
        left = self.item(scope)
        query = self._queries.query(scope.having(left.values).inner())
        return self._join_laterally(left, self.subquery(query), scope)

    def _function(self, scope):
        left = self.item(scope)
        template, types = self._rng.choice(FUNCTIONS)
        arguments = scope.having(left.values).flat()
        call = Sql(*fill(template, INT, lambda name: self._expressions.value(
            BY_NAME[name], arguments)).sql.parts)
        if self._rng.random() < 0.35:
            call, types = Sql(call, " WITH ORDINALITY"), [*types, BIGINT]
        right = self.aliased(Relation(call, numbered(types)))
        right = replace(right, sql=Sql(right.sql, "(", joined(numbered(types)), ")"))
        return self._join_laterally(left, right, scope)

    def _join_laterally(self, left, right, scope):
        rng = self._rng
        condition = ("true" if rng.random() < 0.7 else self._expressions.condition(
            scope.having(left.values + right.values), 0))
        kind = rng.choice(["JOIN LATERAL", "LEFT JOIN LATERAL"])
        return self._combine(left, kind, right, " ON ", condition)

    @staticmethod
    def _combine(left, kind, right, *condition):
        return FromItem(Sql("(", left.sql, f" {kind} ", right.sql, *condition, ")",
                            simpler=[left.sql, right.sql]), left.values + right.values)
