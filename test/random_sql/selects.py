"""One SELECT, built clause by clause in the order of their evaluation."""

from .from_items import numbered
from .scope import Relation, Value
from .tree import Sql, droppable, joined, optional
from .types import INT, random_type

ONE_GROUP = " GROUP BY ()"


def limit_clause(rng):
    limit = f" LIMIT {rng.choice([0, 1, 1, 1, 2, 2, 3, 5])}"
    offset = f" OFFSET {rng.randint(1, 2)}"
    return rng.choice([limit, limit, limit, Sql(limit, optional(offset)), offset])


class Select:
    """`types` are those of the result. With `canonical`, equal values in it are identical."""

    def __init__(self, queries, scope, types, canonical=False):
        self._rng = queries.rng
        self._expressions = queries.expressions
        self._aggregates = queries.aggregates
        self._types = types
        self._canonical = canonical
        self._featured = []  # Results of aggregates and the like, which the output should show.
        self._aggregated = []
        self._quantifier = ""
        source = queries.from_items.item(scope)
        self._scope = scope.having(source.values)
        self._clauses = [" FROM ", source.sql]
        self._where()

    def any_shape(self):
        rng = self._rng
        if rng.random() < 0.33:
            self._group(rng.choice([0, 1, 1, 1, 2, 2, 3]))
        if rng.random() < 0.17:
            self._windows()
        finish = rng.choices([self._plain, self._distinct, self._distinct_on, self._top,
                              self._top_with_ties, self._set_returning], [24, 3, 2, 4, 1, 1])[0]
        return finish()

    def at_most_one_row(self):
        if self._rng.random() < 0.7:
            self._group(0)
            return self._plain()
        return self._top(" LIMIT 1")

    def ranked(self):
        """The last column is a rank."""
        self._narrow()
        return self._result([*self._outputs(), self._aggregates.ranking(self._scope)])

    def _where(self):
        rng, scope = self._rng, self._scope
        terms = []
        if scope.outer and rng.random() < 0.7:
            terms.append(self._expressions.link(scope.values, scope.outer,
                                                "=" if rng.random() < 0.7 else None))
        if rng.random() < 0.35:
            terms.append(self._expressions.condition(scope))
        if terms:
            self._clauses.append(optional(" WHERE ", droppable(terms, " AND ")))

    def _group(self, key_count):
        rng, scope = self._rng, self._scope
        columns = list(dict.fromkeys(scope.values))
        keys = rng.sample(columns, min(key_count, len(columns)))
        extras = []
        if keys and rng.random() < 0.2:
            self._clauses += [" GROUP BY ", self._grouping_sets([key.sql for key in keys])]
            if rng.random() < 0.5:
                extras = [Value(Sql("GROUPING(", joined([key.sql for key in keys]), ")"), INT)]
        elif keys:
            if rng.random() < 0.25:
                keys[0] = self._computed_key()
            self._clauses += [" GROUP BY ", joined([key.sql for key in keys])]
        else:
            # Stays only if no aggregate reaches the output.
            self._clauses.append(ONE_GROUP)
        keys = [key.canonical() for key in keys]
        types = self._types_left_by(keys) or [random_type(rng)]
        self._aggregated = [self._aggregates.aggregate(type_, scope) for type_ in types]
        self._featured = extras + keys + self._aggregated
        self._scope = scope.having(self._featured)
        if rng.random() < 0.2:
            result = self._aggregates.aggregate(random_type(rng), scope)
            condition = self._expressions.condition(scope.having([result, result, *keys]))
            self._clauses.append(optional(" HAVING ", condition))

    def _computed_key(self):
        key = self._expressions.any_value(self._scope.flat(), 2)
        # The cast keeps a constant from being read as a position.
        return Value(Sql("(", key.sql, f")::{key.type.name}"), key.type)

    def _grouping_sets(self, keys):
        rng = self._rng
        sets = [Sql("(", joined(keys), ")")] + [
            Sql("(", joined(rng.sample(keys, rng.randint(0, len(keys)))), ")")
            for _ in range(rng.randint(1, 2))]
        return rng.choice([Sql("ROLLUP (", joined(keys), ")"), Sql("CUBE (", joined(keys), ")"),
                           Sql("GROUPING SETS (", droppable(sets), ")")])

    def _types_left_by(self, values):
        left = list(self._types)
        for value in values:
            if value.type in left[:-1]:
                left.remove(value.type)
        return left

    def _narrow(self):
        """Keeps few values, so that a sort by all of them is short."""
        values = list(dict.fromkeys(self._featured or self._scope.values))
        wanted = [value for value in values if value.type in self._types]
        kept = self._rng.sample(wanted, min(len(wanted), 3)) + [self._rng.choice(values)]
        self._scope = self._scope.having(list(dict.fromkeys(kept)))
        self._featured = list(self._scope.values)

    def _windows(self):
        self._narrow()
        types = self._rng.sample(self._types, min(len(self._types), self._rng.randint(1, 3)))
        self._featured = self._aggregates.window_functions(types, self._scope) + self._featured
        self._scope = self._scope.having(self._featured)

    def _outputs(self):
        unused = list(self._featured)
        outputs = []
        for type_ in self._types:
            output = next((value for value in unused if value.type is type_), None)
            if output and self._rng.random() < 0.9:
                unused.remove(output)
            else:
                output = self._expressions.value(type_, self._scope, 2)
            outputs.append(output.canonical() if self._canonical else output)
        return outputs

    def _result(self, outputs, *ending):
        items = [Sql(Sql(output.sql, simpler=[output.type.null]), f" AS c{index}")
                 for index, output in enumerate(outputs)]
        clauses = self._clauses
        if set(outputs) & set(self._aggregated):
            clauses = [clause for clause in clauses if clause is not ONE_GROUP]
        return Relation(Sql("SELECT ", self._quantifier, droppable(items), *clauses, *ending,
                            is_query=True), numbered(output.type for output in outputs))

    def _plain(self):
        return self._result(self._outputs())

    def _distinct(self):
        self._canonical = True
        self._quantifier = optional("DISTINCT ")
        return self._plain()

    def _distinct_on(self):
        key = self._rng.choice(self._scope.values).sql
        self._narrow()
        self._quantifier = Sql("DISTINCT ON (", key, ") ")
        order = [Sql(key, self._expressions.direction()),
                 *self._expressions.total_order(self._scope.values)]
        return self._result(self._outputs(), " ORDER BY ", joined(order))

    def _top(self, limit=None):
        self._narrow()
        order = joined(self._expressions.total_order(self._scope.values))
        return self._result(self._outputs(),
                            optional(" ORDER BY ", order, limit or limit_clause(self._rng)))

    def _top_with_ties(self):
        key = self._rng.choice(self._scope.values).sql
        return self._result(self._outputs(), optional(
            " ORDER BY ", key, self._expressions.direction(),
            f" FETCH FIRST {self._rng.randint(1, 3)} ROWS WITH TIES"))

    def _set_returning(self):
        count = self._expressions.value(INT, self._scope.flat()).sql
        series = Value(Sql("generate_series(1, ", count, " % 4)"), INT)
        return self._result([series if output.type is INT and self._rng.random() < 0.7 else output
                             for output in self._outputs()])
