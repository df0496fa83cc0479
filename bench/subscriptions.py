"""What subscribers get and cost, each beside a baseline from the same run, at default settings."""

import contextlib
import select
import statistics
import subprocess
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path

from psycopg import pq
from psycopg.pq.abc import PGconn

from harness.database import Database, temporary_database
from harness.server import temporary_server
from measuring import private_megabytes, seconds_of

TRIPS = 2000
DRAINED_ROWS = 500_000
LARGE_STEP_ROWS = 1_000_000
STEPS = 300
ROUNDS = 3

SCHEMA = """
CREATE TABLE counters AS SELECT id, 0 AS n FROM generate_series(1, 10) AS id;
CREATE TABLE unwatched AS TABLE counters;
CREATE LIVE VIEW total AS SELECT sum(n) FROM counters;
"""
WRITE = b"UPDATE counters SET n = n + 1 WHERE id = 1"


class Subscriber:
    """Straight on libpq, to keep the client's share small."""

    def __init__(self, db: Database, view: str) -> None:
        self.session = db.session()
        self.connection = self.session.connection.pgconn
        self.cursor = head(db, view).encode()
        self.connection.prepare(
            b"next", f"SELECT * FROM live_views.subscribe('{view}', $1, '60s')".encode())

    def ask(self) -> None:
        self.connection.send_query_prepared(b"next", [self.cursor])
        self.connection.flush()

    def receive(self) -> None:
        result = self.connection.get_result()
        assert result and result.status == pq.ExecStatus.TUPLES_OK and result.ntuples > 1
        self.cursor = result.get_value(result.ntuples - 1, 0) or b""
        self.connection.get_result()


def head(db: Database, view: str) -> str:
    return str(db.value("SELECT cursor FROM live_views.subscribe(%s, snapshot => false)", [view]))


def await_notification(connection: PGconn) -> None:
    while not connection.notifies():
        select.select([connection.socket], [], [])
        connection.consume_input()


def report_trips(name: str, db: Database, statement: bytes, prepare: Callable[[], object],
                 receive: Callable[[], object], pause: float = 0.002) -> None:
    from_send, from_commit = [], []
    for _ in range(int(TRIPS * 0.002 / pause)):
        prepare()
        time.sleep(pause)
        sent = time.perf_counter()
        assert db.connection.pgconn.exec_(statement).status == pq.ExecStatus.COMMAND_OK
        committed = time.perf_counter()
        receive()
        arrived = time.perf_counter()
        from_send.append(1000 * (arrived - sent))
        from_commit.append(1000 * (arrived - committed))
    figures = [figure for times in (from_commit, from_send)
               for figure in (statistics.median(times), statistics.quantiles(times, n=100)[98])]
    print(f"  {name:<28}" + "".join(f"{figure:>10.2f}" for figure in figures), flush=True)


def measure_latency(db: Database) -> None:
    print(f"{'Milliseconds until told':<30}{'from the commit':>20}{'from the statement':>20}\n"
          f"{'':<30}" + f"{'median':>10}{'99%':>10}" * 2)
    listener = db.session()
    listener.execute("LISTEN bare")
    heard = listener.connection.pgconn
    report_trips("a write and a bare NOTIFY", db,
                 WRITE.replace(b"counters", b"unwatched") + b"; NOTIFY bare", lambda: None,
                 lambda: await_notification(heard))
    subscriber = Subscriber(db, "total")
    report_trips("subscribe", db, WRITE, subscriber.ask, subscriber.receive)
    listener.execute("LISTEN total")
    report_trips("LISTEN, 10 commits a second", db, WRITE, lambda: None,
                 lambda: await_notification(heard), pause=0.1)
    listener.close()


def measure_drain(db: Database, program: Path) -> None:
    db.execute(f"""CREATE TABLE items AS
                     SELECT id, 'item ' || id AS name, (id / 100.0)::numeric(9, 2) AS price, 0 AS n
                     FROM generate_series(1, {DRAINED_ROWS}) AS id;
                   CREATE INDEX ON items (id); CREATE LIVE VIEW stock AS TABLE items""")
    db.wait("stock")
    cursor = head(db, "stock")
    for first in range(0, DRAINED_ROWS, 1000):
        db.execute("UPDATE items SET n = 1 WHERE id > %s AND id <= %s", [first, first + 1000])
        db.wait("stock")

    def rate(*command: str | Path) -> float:
        started = time.perf_counter()
        output = subprocess.check_output(command, env=db.server.client_environment(db.name))
        return output.count(b"\n") / (time.perf_counter() - started)

    print("Lines a second, of four columns")
    typed = f"SELECT cursor, diff, (data).* FROM live_views.subscribe_rows(NULL::stock, '{cursor}')"
    commands: dict[str, list[str | Path]] = {
        "SELECT to_jsonb of the table": ["psql", "-XAtc", "SELECT to_jsonb(items) FROM items"],
        "live-views tail": [program, "tail", "stock", "--once", "--after", cursor],
        "subscribe_rows, by COPY": ["psql", "-Xc", f"COPY ({typed}) TO STDOUT"]}
    for name, command in commands.items():
        print(f"  {name:<28}{max(rate(*command) for _ in range(ROUNDS)):>10,.0f}", flush=True)
    db.execute("DROP TABLE items CASCADE")


def seconds_and_peak(db: Database, statement: str) -> tuple[float, float]:
    """In a new session, with the most private megabytes that its backend had."""
    with db.session() as session, ThreadPoolExecutor(1) as pool:
        backend = session.connection.info.backend_pid
        seconds = pool.submit(seconds_of, lambda: session.execute(statement))
        peak = private_megabytes(backend)
        while wait([seconds], 0.005).not_done:
            peak = max(peak, private_megabytes(backend))
        return seconds.result(), peak


def measure_large_step(db: Database) -> None:
    db.execute(f"""CREATE TABLE people AS SELECT id, md5(id::text) AS name, 0 AS n
                     FROM generate_series(1, {LARGE_STEP_ROWS}) AS id;
                   CREATE LIVE VIEW listed AS TABLE people; CREATE UNIQUE INDEX ON listed (id)""")
    db.wait("listed")
    db.execute("SELECT live_views.create_subscription('new', 'listed')")
    cursor = head(db, "listed")
    db.execute("UPDATE people SET n = 1")
    db.wait("listed")
    count = "SELECT count(*) FROM live_views."
    statements = {
        "subscribe": f"{count}subscribe('listed', '{cursor}')",
        "subscribe_by_key": f"{count}subscribe_by_key('listed', after => '{cursor}')",
        "a subscription's first read": f"{count}subscribe('listed', subscription => 'new')",
        "verify": f"{count}verify('listed')",
        "REFRESH": "REFRESH LIVE VIEW listed",
        "an update and REFRESH": "UPDATE people SET n = 2; REFRESH LIVE VIEW listed"}
    print(f"{f'After {LARGE_STEP_ROWS:,} updates':<30}{'seconds':>10}{'peak MB':>10}")
    for name, statement in statements.items():
        db.wait("listed")
        seconds, peak = seconds_and_peak(db, statement)
        print(f"  {name:<28}{seconds:>10.2f}{peak:>10.0f}", flush=True)
    db.execute("DROP TABLE people CASCADE")


@contextlib.contextmanager
def subscribers(db: Database, count: int) -> Iterator[list[Subscriber]]:
    everyone = [Subscriber(db, "total") for _ in range(count)]
    yield everyone
    for subscriber in everyone:
        subscriber.session.close()


def step_cost(db: Database, count: int) -> tuple[float, float]:
    """The worker's processor time in microseconds, and the rows logged, for each step."""
    def totals() -> tuple[int, int]:
        logged = db.value("SELECT count(*) FROM live_views.change_log")
        return int(Path(f"/proc/{db.worker('dataflow')}/schedstat").read_text().split()[0]), logged

    with subscribers(db, count) as everyone:
        before = totals()
        for _ in range(STEPS):
            for subscriber in everyone:
                subscriber.ask()
            time.sleep(0.015)
            db.connection.pgconn.exec_(WRITE)
            for subscriber in everyone:
                subscriber.receive()
            db.wait("total")
        after = totals()
    return (after[0] - before[0]) / STEPS / 1000, (after[1] - before[1]) / STEPS


def measure_fan_out(db: Database) -> None:
    costs: dict[int, list[tuple[float, float]]] = {0: [], 1: [], 100: []}
    for count in costs:
        costs[count] = [step_cost(db, count) for _ in range(ROUNDS)]
    print(f"{'A step of one row':<30}{'worker µs':>10}{'ratio':>10}{'log rows':>10}")
    for count, rounds in costs.items():
        microseconds, logged = min(rounds)
        print(f"  {f'{count} waiting subscribers':<28}{microseconds:>10.0f}"
              f"{microseconds / min(costs[0])[0]:>10.2f}{logged:>10.2f}", flush=True)


def main() -> None:
    with temporary_server({"max_connections": 150}) as server, temporary_database(server) as db:
        program = server.installation.install_cli()
        db.execute(SCHEMA)
        db.wait("total")
        # First, since only a view that has never had a subscriber is sure not to be logged.
        measure_fan_out(db)
        measure_latency(db)
        measure_drain(db, program)
        measure_large_step(db)


if __name__ == "__main__":
    main()
