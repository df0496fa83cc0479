"""What an expression may refer to."""

from dataclasses import dataclass, field, replace

from .tree import Sql
from .types import Type


@dataclass(frozen=True, eq=False)
class Value:
    sql: Sql
    type: Type
    is_column: bool = False  # A subquery may refer to columns, but not to aggregates or the like.

    def canonical(self):
        if not self.type.canonical:
            return self
        before, after = self.type.canonical.split("{}")
        return Value(Sql(before, self.sql, after), self.type)

    def total_order(self, direction=""):
        """Sort keys under which only identical values tie."""
        keys = [Sql(self.sql, direction)]
        return keys + [Sql("(", self.sql, ")::text")] if self.type.canonical else keys


@dataclass(frozen=True)
class Relation:
    """A table, view or CTE, or the result of a query."""
    sql: Sql | str
    columns: dict  # name: type

    def values(self, alias):
        return [Value(Sql(f"{alias}.{name}"), type_, True) for name, type_ in self.columns.items()]


@dataclass(frozen=True)
class Scope:
    relations: list
    values: list = field(default_factory=list)
    outer: list = field(default_factory=list)
    allows_subqueries: bool = True

    def having(self, values):
        return replace(self, values=values)

    def flat(self):
        return replace(self, allows_subqueries=False)

    def inner(self):
        columns = [value for value in self.values if value.is_column]
        return Scope(self.relations, outer=columns + self.outer)
