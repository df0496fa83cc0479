"""A session in a database that has the extension, with PostgreSQL as the oracle for its views."""

import contextlib
import itertools
import os
import signal
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from psycopg.rows import dict_row

from harness.server import PATIENCE, Server, wait_until

Row = tuple[Any, ...]
Multiset = Counter[str]
Parameters = Sequence[object] | None

_database_numbers = itertools.count(1)


def describe_difference(actual: Multiset, expected: Multiset, limit: int = 10) -> str:
    lines = [f"{actual.total()} rows where {expected.total()} were expected"]
    for label, rows in (("extra", actual - expected), ("missing", expected - actual)):
        lines += [f"  {label} {count} x {row[:300]}" for row, count in sorted(rows.items())[:limit]]
    return "\n".join(lines)


class Database:
    """Statements commit by themselves. Views are named as in SQL, with quotes where needed."""

    def __init__(self, server: Server, name: str = "postgres") -> None:
        self.server = server
        self.name = name
        self.connection = server.connect(name)
        self._other_sessions: list[Database] = []

    def __enter__(self) -> "Database":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def session(self) -> "Database":
        """Another connection to the same database, closed with this one at the latest."""
        self._other_sessions.append(Database(self.server, self.name))
        return self._other_sessions[-1]

    def reconnect(self) -> None:
        self.connection.close()
        self.server.wait_until_ready()
        self.connection = self.server.connect(self.name)

    def close(self) -> None:
        for session in self._other_sessions:
            session.close()
        self.connection.close()

    def execute(self, sql: str, parameters: Parameters = None) -> None:
        self.connection.execute(sql, parameters)

    def rows(self, sql: str, parameters: Parameters = None) -> list[Row]:
        return self.connection.execute(sql, parameters).fetchall()

    def value(self, sql: str, parameters: Parameters = None) -> Any:
        [(value,)] = self.rows(sql, parameters)
        return value

    def multiset(self, query: str) -> Multiset:
        """Text tells apart what equality does not, such as 1.0 and 1.00."""
        rows = self.rows(f"SELECT ROW(result.*)::text FROM (\n{query}\n) AS result")
        return Counter(row for (row,) in rows)

    @contextlib.contextmanager
    def setting(self, name: str, value: object) -> Iterator[None]:
        previous = self.value("SELECT current_setting(%s)", [name])
        self.execute("SELECT set_config(%s, %s, false)", [name, str(value)])
        try:
            yield
        finally:
            if not self.connection.closed:
                self.execute("SELECT set_config(%s, %s, false)", [name, previous])

    def wait(self, view: str, timeout: str = PATIENCE) -> None:
        self.execute("SELECT live_views.wait(%s::regclass, %s::interval)", [view, timeout])

    def status(self, view: str) -> dict[str, Any]:
        [status] = self.connection.cursor(row_factory=dict_row).execute(
            "SELECT * FROM live_views.status WHERE view = %s::regclass", [view])
        return status

    def worker(self, kind: str) -> int:
        """The process id of this database's "capture" or "dataflow" worker, once it runs."""
        find = """SELECT min(pid) FROM pg_stat_activity
                  WHERE backend_type = 'live_views ' || %s AND datname = current_database()"""
        wait_until(lambda: self.value(find, [kind]), f"the {kind} worker to start")
        return int(self.value(find, [kind]))

    @contextlib.contextmanager
    def stopped_worker(self, kind: str) -> Iterator[None]:
        worker = self.worker(kind)
        os.kill(worker, signal.SIGSTOP)
        try:
            yield
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.kill(worker, signal.SIGCONT)

    def definition(self, view: str) -> str:
        return str(self.value("SELECT pg_get_viewdef(%s::regclass)", [view])).rstrip(";")

    def stored(self, view: str, timeout: str = PATIENCE) -> Multiset:
        """The rows that the workers wrote: a fresh read might run the query in their place."""
        self.wait(view, timeout)
        with self.setting("live_views.max_staleness", -1):
            return self.multiset(f"TABLE {view}")

    def assert_stored_equals_query(self, view: str, query: str | None = None) -> None:
        self._assert_equals_query("stored rows", self.stored(view), view, query)

    def assert_read_equals_query(self, view: str, query: str | None = None) -> None:
        self._assert_equals_query("read", self.multiset(f"TABLE {view}"), view, query)

    def assert_incremental(self, view: str) -> None:
        self.wait(view)
        status = self.status(view)
        if not status["incremental"]:
            raise AssertionError(f"{view} is not incremental: {status}")

    def _assert_equals_query(self, what: str, rows: Multiset, view: str, query: str | None) -> None:
        expected = self.multiset(query or self.definition(view))
        if rows != expected:
            raise AssertionError(f"{what} of {view}: {describe_difference(rows, expected)}")


@contextlib.contextmanager
def temporary_database(server: Server) -> Iterator[Database]:
    name = f"scratch_{next(_database_numbers)}"
    with server.connect() as connection:
        connection.execute(f"CREATE DATABASE {name}")
    try:
        with contextlib.closing(Database(server, name)) as database:
            database.execute("CREATE EXTENSION live_views")
            yield database
    finally:
        server.wait_until_ready()
        with server.connect() as connection:
            connection.execute("SET statement_timeout = '60s'")
            connection.execute(f"DROP DATABASE IF EXISTS {name} WITH (FORCE)")
