"""Tables, and writes to them. They stay tiny, so that a change often empties a group or a side."""

import itertools

from .expressions import Expressions
from .scope import Relation, Scope
from .tree import Sql, droppable, optional
from .types import BOOL, INT, random_type


class Table:
    def __init__(self, rng, name):
        self.name = name
        self._rng = rng
        self._expressions = Expressions(rng)
        self._keys = itertools.count(1) if rng.random() < 0.4 else None
        self._columns = {"a": INT, "b": INT}
        self._columns |= {column: random_type(rng) for column in "cdef"[:rng.randint(1, 4)]}
        self.relation = Relation(name, ({"id": INT} if self._keys else {}) | self._columns)
        self._scope = Scope([], self.relation.values(name))

    def definitions(self):
        rng, name = self._rng, self.name
        columns = ["id int PRIMARY KEY"] if self._keys else []
        columns += [f"{column} {rng.choice([type_.name] * 4 + list(type_.declarations))}"
                    for column, type_ in self._columns.items()]
        create = Sql(f"CREATE TABLE {name} (", droppable(columns), ")")
        if not self._keys and rng.random() < 0.15:
            create = Sql(create, optional(
                f" PARTITION BY LIST (a); CREATE TABLE {name}_low PARTITION OF {name} FOR VALUES"
                f" IN (0, 1); CREATE TABLE {name}_rest PARTITION OF {name} DEFAULT"))
        statements = [create]
        if rng.random() < 0.4:
            statements.append(Sql(f"CREATE INDEX ON {name} ({rng.choice(['a', 'b', 'b, a'])})"))
        if rng.random() < 0.9:
            statements.append(self.insert(rng.randint(3, 10)))
        if rng.random() < 0.3:
            # A table that seems too large to copy is joined through its own indexes.
            statements += [Sql(f"CREATE INDEX ON {name} ({column})") for column in "ab"]
            statements.append(Sql("UPDATE pg_class SET relpages = 1, reltuples = 1e7"
                                  f" WHERE oid = '{name}'::regclass AND relkind = 'r'"))
        elif rng.random() < 0.5:
            statements.append(Sql(f"ANALYZE {name}"))
        return statements

    def write(self):
        return self._rng.choices(
            [lambda: self.insert(self._rng.randint(1, 3)), self._update, self._delete,
             self._delete_one, lambda: Sql(f"DELETE FROM {self.name}"),
             lambda: Sql(f"TRUNCATE {self.name}")], [36, 36, 12, 12, 3, 1])[0]()

    def insert(self, count):
        rng = self._rng
        rows = []
        for _ in range(count):
            duplicate = rows and rng.random() < 0.2
            rows.append(rows[-1] if duplicate
                        else ", ".join(type_.literal(rng) for type_ in self._columns.values()))
        rows = [f"({next(self._keys)}, {row})" if self._keys else f"({row})" for row in rows]
        return Sql(f"INSERT INTO {self.name} VALUES ", droppable(rows))

    def _where(self):
        condition = (self._expressions.value(BOOL, self._scope, 2).sql if self._rng.random() < 0.4
                     else f"{self._rng.choice('ab')} = {self._rng.randint(0, 3)}")
        return optional(" WHERE ", condition)

    def _update(self):
        rng = self._rng
        assignments = []
        for column in rng.sample(list(self._columns), rng.randint(1, 2)):
            type_ = self._columns[column]
            value = (f"({rng.choice('ab')} + 1) % 5" if type_ is INT and rng.random() < 0.5
                     else type_.literal(rng))
            assignments.append(f"{column} = {value}")
        if self._keys and rng.random() < 0.1:
            assignments.append("id = -id")
        return Sql(f"UPDATE {self.name} SET ", droppable(assignments),
                   self._where() if rng.random() < 0.85 else "")

    def _delete(self):
        return Sql(f"DELETE FROM {self.name}", self._where())

    def _delete_one(self):
        pick = self._rng.choice(["min", "max"])
        return Sql(f"DELETE FROM {self.name} WHERE ctid = (SELECT {pick}(ctid) FROM {self.name})")


def transaction(rng, tables):
    statements = [rng.choice(tables).write() for _ in range(rng.randint(1, 4))]
    if rng.random() < 0.15:
        statements.insert(rng.randint(0, len(statements)),
                          Sql("SAVEPOINT s; ", rng.choice(tables).write(), "; ROLLBACK TO s"))
    return Sql("BEGIN; ", droppable(statements, "; "), "; COMMIT", simpler=statements)
