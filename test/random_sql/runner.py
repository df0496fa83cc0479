"""Plays a scenario, and compares the stored rows of its views with PostgreSQL's answers."""

import contextlib
from collections import Counter
from dataclasses import dataclass, field

import psycopg

from harness.database import describe_difference
from harness.server import wait_until

from .scenario import Check, CreateView, DropView, Execute

DATA_ERRORS = ("21", "22")
# PostgreSQL cannot plan every valid query, such as a full join whose equality it folded away.
# Nor does it always recognize a grouping key under a cast.
PLANNER_REFUSALS = ("0A000", "XX000", "42803")
# A view on a view that PostgreSQL refused.
UNDEFINED_TABLE = "42P01"


class InvalidScenario(Exception):
    """PostgreSQL itself rejects a step: the fault of the generator, or of shrinking."""


@dataclass(frozen=True)
class Failure:
    kind: str
    view: str | None
    detail: str


@dataclass
class Outcome:
    failures: list = field(default_factory=list)
    counts: Counter = field(default_factory=Counter)


@dataclass(frozen=True)
class Error:
    sqlstate: str
    message: str = field(compare=False)


class Runner:
    def __init__(self, db, timeout="60s"):
        self._db = db
        self._timeout = timeout
        # Keeps the database's workers running between scenarios.
        db.execute("CREATE TABLE keeper (); CREATE LIVE VIEW kept AS SELECT count(*) FROM keeper")

    def run(self, steps):
        self._outcome = Outcome()
        self._views = {}
        self._failing = set()
        self._reset()
        try:
            for step in steps:
                self._play(step)
        except psycopg.OperationalError as error:
            if not self._db.connection.closed:
                raise
            self._outcome.failures.append(Failure("crash", None, str(error)))
        except TimeoutError as error:
            self._outcome.failures.append(Failure("timeout", *error.args))
        finally:
            self._reset()
            self._check_log()
        return self._outcome

    def _reset(self):
        def is_reset():
            # A view that crashes its worker does so again after each restart, until it is gone.
            with contextlib.suppress(psycopg.OperationalError):
                self._db.reconnect()
                self._db.execute("DROP SCHEMA IF EXISTS scenario CASCADE; CREATE SCHEMA scenario;"
                                 "SET search_path = scenario; SET live_views.max_staleness = -1;"
                                 "SET max_parallel_workers_per_gather = 0")
                self._db.connection.prepare_threshold = 0
                self._db.connection.prepared_max = 1000
                return True

        wait_until(is_reset, "the last scenario to be dropped")

    def _check_log(self):
        self._db.server.log.expect("ERROR: +(division by zero|more than one row returned"
                                   "|integer out of range|invalid input syntax|cannot take square)")
        try:
            self._db.server.log.check()
        except AssertionError as error:
            self._outcome.failures.append(Failure("log", None, str(error)))

    def _play(self, step):
        match step:
            case Execute(sql):
                if isinstance(error := self._attempt(str(sql)), Error):
                    raise InvalidScenario(f"{error.message}\n{sql}")
            case CreateView(name, sql, queries):
                self._create(name, str(sql))
                self._outcome.counts["queries"] += queries if name in self._views else 0
            case DropView(name) if self._views.pop(name, None):
                self._db.connection.execute(f"DROP LIVE VIEW {name}", prepare=False)
            case Check():
                self._check()

    def _attempt(self, sql, prepare=False):
        try:
            return self._db.connection.execute(sql, prepare=prepare)
        except psycopg.Error as error:
            if self._db.connection.closed:
                raise
            return Error(error.sqlstate, str(error))

    def _rows(self, query):
        result = self._attempt(f"SELECT ROW(result.*)::text FROM ({query}) result", prepare=True)
        return result if isinstance(result, Error) else Counter(row for row, in result.fetchall())

    def _create(self, name, query):
        error = self._attempt(f"CREATE LIVE VIEW {name} AS {query}")
        if not isinstance(error, Error):
            self._views[name] = query
        elif self._attempt(f"CREATE MATERIALIZED VIEW {name} AS {query}") != error:
            self._outcome.failures.append(Failure(f"refused {error.sqlstate}", name, error.message))
        elif error.sqlstate.startswith((*DATA_ERRORS, *PLANNER_REFUSALS, UNDEFINED_TABLE)):
            self._outcome.counts["refused by PostgreSQL"] += 1
        else:
            raise InvalidScenario(f"{error.message}\n{query}")

    def _check(self):
        # One view is read afresh before anything has waited.
        for name in list(self._views)[-1:]:
            self._compare_fresh_read(name)
        for name in list(self._views):
            waited = self._attempt(f"SELECT live_views.wait('{name}', '{self._timeout}')")
            if isinstance(waited, Error) and waited.sqlstate.startswith("57"):
                raise TimeoutError(name, waited.message)
            if isinstance(waited, Error):
                if self._compare("wait", name, waited):
                    self._compare_fresh_read(name)
            else:
                self._compare("stored rows", name, self._rows(f"TABLE {name}"))
        recomputed = self._db.rows("SELECT view::text FROM live_views.status WHERE NOT incremental")
        for name, in recomputed:
            if name in self._views and name not in self._failing:
                self._fail("not incremental", name, str(self._db.status(name)))

    def _compare_fresh_read(self, name):
        # The query may read other live views, whose stored rows can still be behind.
        with self._db.setting("live_views.max_staleness", 0):
            self._compare("fresh read", name, self._rows(f"TABLE {name}"))

    def _compare(self, what, name, actual):
        expected = self._rows(self._views[name])
        counts = self._outcome.counts
        counts["comparisons"] += 1
        if isinstance(expected, Error):
            counts["with errors"] += 1
            self._failing.add(name)
        else:
            counts["with rows"] += bool(expected)
            counts["healed"] += name in self._failing
            self._failing.discard(name)

        if actual == expected:
            return True
        if isinstance(actual, Error):
            self._fail(f"{what}: error {actual.sqlstate}", name, f"{actual}, not {expected}"[:600])
        elif isinstance(expected, Error):
            self._fail(f"{what}: no error", name, f"expected {expected}")
        else:
            self._fail(f"{what}: wrong", name, describe_difference(actual, expected))
        return False

    def _fail(self, kind, name, detail):
        self._outcome.failures.append(Failure(kind, name, detail))
        del self._views[name]
