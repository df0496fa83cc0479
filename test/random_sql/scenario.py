"""A scenario is a list of steps: one schema, many views on it, and rounds of writes."""

import random
from dataclasses import dataclass

from .queries import Queries
from .scope import Relation, Scope
from .tables import Table, transaction
from .tree import Sql, droppable
from .types import DEFINITIONS

VIEWS = 50
ROUNDS = 6


@dataclass(frozen=True, eq=False)
class Execute:
    sql: Sql


@dataclass(frozen=True, eq=False)
class CreateView:
    name: str
    sql: Sql
    queries: int = 1


@dataclass(frozen=True, eq=False)
class DropView:
    name: str


class Check:
    """Compares every view with its query."""


def _view(rng, name, relations, tables, bundle):
    def queries():
        return Queries(rng, budget=rng.choice([0, 1, 1, 2, 2, 3, 3, 4, 5]))

    if rng.random() < 0.05:
        return CreateView(name, queries().failing_query(Scope(relations), rng.choice(tables).name))
    if bundle == 1:
        return CreateView(name, queries().query(Scope(relations)).sql)
    branches = [Sql(f"SELECT {number} AS query, ROW(result.*)::text FROM (",
                    queries().query(Scope(relations)).sql, ") result") for number in range(bundle)]
    return CreateView(name, droppable(branches, " UNION ALL "), bundle)


def generate(seed, bundle=1):
    """Making a view costs more than checking a query, so a view may hold a bundle of them."""
    rng = random.Random(seed)
    tables = [Table(rng, f"t{number}") for number in range(rng.randint(2, 4))]
    steps = [Execute(Sql(definition)) for definition in DEFINITIONS]
    steps += [Execute(sql) for table in tables for sql in table.definitions()]

    relations = [table.relation for table in tables] * 6
    # A view on a live view is compared with its query over that view, itself checked first.
    for name in ("plain", "base0", "base1"):
        query = Queries(rng, budget=rng.choice([0, 0, 1])).query(Scope(relations))
        steps.append(Execute(Sql(f"CREATE VIEW {name} AS ", query.sql)) if name == "plain"
                     else CreateView(name, query.sql))
        relations = [*relations, Relation(name, query.columns)]

    views = [_view(rng, f"v{number}", relations, tables, bundle) for number in range(VIEWS - 2)]
    # Some come and go later, among operators that other views already share.
    early, late = views[:-5], views[-5:]
    steps += [*early, Check()]
    for number in range(ROUNDS):
        steps += [Execute(transaction(rng, tables)) for _ in range(rng.randint(1, 3))]
        if number == 1:
            steps += late
        if number == ROUNDS - 2:
            steps += [DropView(view.name) for view in rng.sample(early, 3)]
        steps.append(Check())
    return steps


def as_script(steps):
    """The steps as input for psql, ending with the stored rows beside the query's."""
    lines = ["CREATE EXTENSION IF NOT EXISTS live_views;", "SET live_views.max_staleness = -1;"]
    views = {}
    for step in steps:
        match step:
            case Execute(sql):
                lines.append(f"{sql};")
            case CreateView(name, sql):
                views[name] = sql
                lines.append(f"CREATE LIVE VIEW {name} AS {sql};")
            case DropView(name) if views.pop(name, None):
                lines.append(f"DROP LIVE VIEW {name};")
            case Check():
                lines += [f"SELECT live_views.wait('{name}');" for name in views]
    lines += [f"TABLE {name}; SELECT * FROM live_views.verify('{name}');" for name in views]
    return "\n".join(lines)
