"""Subscribers that come and go while writers, rebuilds and the trimming of the log all run."""

import json
import random
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from .follower import Follower

ACCOUNTS = 20


def transfer(db, rng):
    # In the order of the accounts, so that writers do not deadlock.
    low, high = sorted(rng.sample(range(ACCOUNTS), 2))
    amount = rng.randint(-99, 99)
    db.execute(f"""UPDATE accounts SET balance = balance - ({amount}) WHERE id = {low};
                   UPDATE accounts SET balance = balance + ({amount}) WHERE id = {high}""")
    time.sleep(0.002)


def rebuild(db, rng):
    db.execute(rng.choice(["REFRESH LIVE VIEW balances", "REFRESH LIVE VIEW CONCURRENTLY balances",
                           "BEGIN; REFRESH LIVE VIEW balances; ROLLBACK",
                           "VACUUM FULL balances", "VACUUM live_views.change_log"]))
    time.sleep(0.1)


def follow(follower, rng):
    if rng.random() < 0.05:
        follower.cursor = None
        follower.copy.clear()
    for _ in follower.steps(wait=rng.choice(["0", "50ms"]), max_rows=rng.choice([5, None])):
        rows = [json.loads(row) for row in follower.copy.elements()]
        assert sorted(row["id"] for row in rows) == list(range(ACCOUNTS))
        assert sum(row["balance"] for row in rows) == 0


@pytest.mark.parametrize("seconds", [2, pytest.param(40, marks=pytest.mark.slow)])
def test_every_step_holds_whole_transactions(private_db, seconds):
    db = private_db({"live_views.log_retention": "10s"})
    db.execute(f"""CREATE TABLE accounts (id int PRIMARY KEY, balance int);
                   INSERT INTO accounts SELECT generate_series(0, {ACCOUNTS - 1}), 0;
                   CREATE LIVE VIEW balances AS TABLE accounts;
                   CREATE UNIQUE INDEX ON balances (id)""")
    followers = [Follower(db.session(), "balances").catch_up() for _ in range(3)]
    jobs = [(transfer, db.session()), (transfer, db.session()), (rebuild, db.session()),
            *((follow, follower) for follower in followers)]
    end = time.monotonic() + seconds

    def repeat(seed):
        (job, subject), rng = jobs[seed], random.Random(seed)
        while time.monotonic() < end:
            job(subject, rng)

    with ThreadPoolExecutor(len(jobs)) as pool:
        list(pool.map(repeat, range(len(jobs))))
    for follower in followers:
        follower.assert_equals_view()
    assert db.value("SELECT count(DISTINCT step) FROM live_views.change_log") > 10
