"""Keeps the TPC-H or TPC-DS queries as live views, and checks them after rounds of changes."""

import argparse
import sys
import time
from dataclasses import dataclass

import psycopg

from harness.database import describe_difference, temporary_database
from harness.server import TEST_SETTINGS, temporary_server

from . import data
from .answers import is_another_valid_answer

QUERY_COUNTS = {"tpch": 22, "tpcds": 99}
SETTINGS = {**TEST_SETTINGS, "shared_buffers": "1GB", "work_mem": "64MB",
            "max_parallel_workers_per_gather": 0}


@dataclass
class View:
    name: str
    query: str
    problem: str = ""
    most_rows: int = 0
    changes: int = 0  # Rounds that changed the answer: with none, little was shown.
    answer: object = None


def attempt(db, action):
    try:
        return action()
    except psycopg.Error as error:
        if db.connection.closed:
            raise
        return error


def check(db, view, moment, timeout):
    expected = attempt(db, lambda: db.multiset(view.query))
    stored = attempt(db, lambda: db.stored(view.name, timeout))
    if isinstance(expected, psycopg.Error) or isinstance(stored, psycopg.Error):
        if type(stored) is not type(expected) or not expected.sqlstate.startswith(("21", "22")):
            view.problem = f"{moment}: {stored!r:.300} where {expected!r:.300} was expected"
        return
    if stored != expected and not is_another_valid_answer(db, view.query, stored):
        view.problem = f"{moment}: {describe_difference(stored, expected, limit=3)}"
    view.most_rows = max(view.most_rows, expected.total())
    view.changes += view.answer is not None and expected != view.answer
    view.answer = expected


def rounds(db, tables):
    """Makes the changes of a round, then yields its name."""
    yield "creation"
    # Deleting from the smallest tables empties many answers, so that comes later.
    for table in tables:
        if table.is_large:
            table.insert()
            table.update()
            table.delete()
    yield "changes to large tables"
    with db.connection.transaction():
        for table in tables:
            table.update()
            table.insert()
            table.delete()
    yield "one transaction on all tables"
    for table in tables:
        table.insert()
        table.update()
    yield "inserts and updates on all tables"


def report(db, views):
    """Prints a line for each query, and returns whether all are right and incremental."""
    layout = "{:<6}{:<7}{:<13}{:>14}{:>7}{:>9}"
    print(layout.format("query", "right", "incremental", "state bytes", "rows", "changes"))
    statuses = {name: rest for name, *rest in db.rows(
        "SELECT view::text, incremental, state_bytes FROM live_views.status")}
    right = incremental = 0
    for view in views:
        is_incremental, state_bytes = statuses.get(view.name, (False, 0))
        print(layout.format(view.name, "NO" if view.problem else "yes",
                            "yes" if is_incremental else "NO", f"{state_bytes or 0:,}",
                            view.most_rows, view.changes))
        right += not view.problem
        incremental += bool(is_incremental)
    print(f"{right} of {len(views)} right, {incremental} incremental")
    return right == incremental == len(views)


def run(db, directory, options):
    tables = data.load(db, options.benchmark, directory)
    db.connection.add_notice_handler(lambda notice: print(notice.message_primary,
                                                          notice.message_detail or ""))
    views = [View(f"q{number}", data.query(directory, number))
             for number in options.queries or range(1, QUERY_COUNTS[options.benchmark] + 1)]
    started = time.monotonic()
    for view in views:
        create = f"CREATE LIVE VIEW {view.name} AS {view.query}"
        if error := attempt(db, lambda: db.execute(create)):
            view.problem = f"refused: {error}"
            print(view.name, view.problem)
    for moment in rounds(db, tables):
        for view in [view for view in views if not view.problem]:
            check(db, view, moment, options.timeout)
            if view.problem:
                print(view.name, view.problem, flush=True)
        print(f"{time.monotonic() - started:.0f} s: checked after {moment}", flush=True)
    return report(db, views)


def main():
    parser = argparse.ArgumentParser(prog="python3 -m tpc", description=__doc__)
    parser.add_argument("benchmark", choices=QUERY_COUNTS)
    parser.add_argument("queries", type=int, nargs="*", help="their numbers; all by default")
    parser.add_argument("--scale", type=float, default=0.1)
    parser.add_argument("--timeout", default="10min", help="how long to wait for a view")
    options = parser.parse_args()
    if not all(1 <= number <= QUERY_COUNTS[options.benchmark] for number in options.queries):
        parser.error(f"queries are numbered from 1 to {QUERY_COUNTS[options.benchmark]}")

    directory = data.generated(options.benchmark, options.scale)
    with temporary_server(SETTINGS) as server, temporary_database(server) as db:
        try:
            return not run(db, directory, options)
        finally:
            server.log.check()


if __name__ == "__main__":
    sys.exit(main())
