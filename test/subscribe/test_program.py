"""The live-views program: watch, tail, top and doctor."""

import json
import re
import signal
import subprocess
from collections import Counter

import pytest

from harness.server import wait_until

from .follower import head, open_shop, order
from .programs import running, terminal

ESCAPES = "\x1b]2;taken\x07\x1b[2J\x9b\r\n\u202e"
SPELLED_OUT = r"\u001b]2;taken\u0007\u001b[2J\u009b\r\n\u202e"


@pytest.fixture
def run(cli, shop):
    def run(*arguments, code=0):
        result = subprocess.run([cli, *arguments], env=shop.server.client_environment(shop.name),
                                stdin=subprocess.DEVNULL, capture_output=True, text=True,
                                timeout=60)
        assert result.returncode == code, result.stderr
        return result.stdout if code == 0 else result.stdout + result.stderr

    return run


def parse(text):
    return [json.loads(line) for line in text.split("\n")[:-1]]


def end_sessions(db):
    db.execute("""SELECT pg_terminate_backend(pid) FROM pg_stat_activity
                  WHERE application_name = 'live-views' AND datname = current_database()""")


def test_help_and_exit_codes(shop, run, tmp_path):
    assert "watch VIEW" in run("--help") and "--after=CURSOR" in run("tail", "--help")
    shop.execute("CREATE LIVE VIEW other AS TABLE orders")
    for arguments, code, message in [
            ([], 2, "command"), (["wach"], 2, 'unknown command "wach"'), (["tail"], 2, "VIEW"),
            (["top", "x"], 2, "unexpected"), (["tail", "v", "--after"], 2, "needs a value"),
            (["tail", "v", "--password=secret"], 2, "invalid option --password\n"),
            (["tail", "revenue", "--exec="], 2, "needs a command"),
            (["top", "--interval=soon"], 2, "whole number"),
            (["watch", "revenue", "--sort=none"], 2, "no column"),
            (["watch", "orders"], 1, "not a live view"), (["tail", "none"], 1, "does not exist"),
            (["watch", f'"{ESCAPES[:10]}"'], 1, r"\u001b]2;taken"),
            (["top", "-h", tmp_path], 3, "connection"),
            (["tail", "revenue", "--after", head(shop, "other")], 4, "another view")]:
        assert message in run(*arguments, code=code)


def test_tail_once_in_each_form(shop, run):
    [start] = parse(run("tail", "revenue", "--once", "--no-snapshot"))
    assert start == {"cursor": head(shop), "diff": 0, "data": None}
    assert len(parse(run("tail", "revenue", "--once", "--subscription=s"))) == 2
    order(shop, ESCAPES)
    row = {"region": ESCAPES, "total": 1}
    line = {"cursor": head(shop), "diff": 1, "data": row}
    assert parse(run("tail", "revenue", "--once", "--after", start["cursor"])) == [line]
    assert parse(run("tail", "revenue", "--once", "--subscription=s")) == [line]
    assert run("tail", "revenue", "--once", "--subscription=s") == ""
    for option in ("--upsert", "--key=region"):
        assert parse(run("tail", "revenue", "--once", option, "--after", start["cursor"])) == [
            {"cursor": head(shop), "op": "insert", "key": {"region": ESCAPES}, "before": None,
             "after": row}]


def test_tail_neither_misses_nor_repeats_across_lost_connections(cli, shop):
    def folds_to_view(lines):
        copy = Counter()
        for line in map(json.loads, lines):
            copy[line["data"]["region"], line["data"]["total"]] += line["diff"]
        return copy == Counter(shop.rows("TABLE revenue"))

    environment = {**shop.server.client_environment(shop.name),
                   "PGOPTIONS": "-c statement_timeout=3s"}
    with running([cli, "tail", "revenue"], environment) as output:
        for region in "ABAB":
            output.until(folds_to_view)
            order(shop, region)
            end_sessions(shop)
            order(shop, region)
        output.until(folds_to_view)
        output.process.send_signal(signal.SIGINT)
        assert output.process.wait(30) == 0


def test_a_tail_that_is_stopped_in_a_batch_finishes_and_acknowledges_it(cli, shop, run):
    shop.execute("INSERT INTO orders (region) SELECT generate_series(1, 9998)")
    with subprocess.Popen([cli, "tail", "revenue", "--subscription=s"], stdout=subprocess.PIPE,
                          env=shop.server.client_environment(shop.name), text=True) as tail:
        first = tail.stdout.readline()
        tail.terminate()
        assert len(parse(first + tail.stdout.read())) == 10_000
    assert tail.returncode == 0
    assert run("tail", "revenue", "--once", "--subscription=s") == ""


@pytest.mark.parametrize("handler, message", [
    ("read line; exit 3", "exited with 3"), ("kill -9 $$", "ended by signal 9"),
    ("no-such-handler", "exited with 127")])
def test_a_batch_comes_again_until_its_command_succeeds(shop, run, handler, message):
    def tail(command, code=0):
        return run("tail", "revenue", "--once", "--subscription=s", "--exec", command, code=code)

    assert message in tail(handler, code=1)
    assert len(parse(tail("cat"))) == 2
    cursor = head(shop)
    shop.execute("INSERT INTO orders (region) SELECT generate_series(1, 5000)")
    assert message in tail(handler, code=1)
    assert tail("cat") == run("tail", "revenue", "--once", "--after", cursor) != ""
    assert tail(handler) == ""


@pytest.mark.parametrize("sent, repeated", [(signal.SIGTERM, 0), (signal.SIGKILL, 5002)])
def test_a_command_gets_its_whole_batch_when_tail_is_stopped(cli, shop, run, tmp_path, sent,
                                                             repeated):
    shop.execute("INSERT INTO orders (region) SELECT generate_series(1, 5000)")
    handler = "echo started; until [ -e go ]; do sleep 0.01; done; wc -l"
    with subprocess.Popen([cli, "tail", "revenue", "--subscription=s", "--exec", handler],
                          env=shop.server.client_environment(shop.name), cwd=tmp_path,
                          stdout=subprocess.PIPE, text=True) as tail:
        assert tail.stdout.readline() == "started\n"
        tail.send_signal(sent)
        (tmp_path / "go").touch()
        assert tail.stdout.read() == "5002\n"
    assert len(parse(run("tail", "revenue", "--once", "--subscription=s"))) == repeated


def test_watch_and_top_without_a_terminal(shop, run):
    order(shop, "日本", 100)
    assert run("watch", "revenue", "--once", "--sort=total", "--reverse").splitlines() == [
        "revenue: 3 rows, 0 changes",
        "region  total",
        "日本      100",
        "Asia       10",
        "Europe      5"]
    title, _, row = run("top", "--once", "--interval=10").splitlines()
    assert title == "live views: 1, not live: 0" and row.split()[:3] == ["revenue", "live", "yes"]


def test_top_and_status_show_how_far_a_load_has_got(shop, run):
    # A row for each block. The first one uses up a step, and the last waits for this session.
    shop.execute("""
        CREATE TABLE t WITH (fillfactor = 10) AS
          SELECT n, repeat('x', 500) FROM generate_series(1, 700) n;
        CREATE FUNCTION slow(n int) RETURNS int IMMUTABLE LANGUAGE plpgsql AS $$ BEGIN
          IF n = 1 THEN PERFORM pg_sleep(0.1); END IF;
          WHILE n = 700 AND NOT pg_try_advisory_xact_lock_shared(1) LOOP
            PERFORM pg_sleep(0.01);
          END LOOP;
          RETURN n; END $$;
        SELECT pg_advisory_lock(1);
        CREATE LIVE VIEW v AS SELECT sum(slow(n)) FROM t""")
    wait_until(lambda: 0.1 < (shop.status("v")["progress"] or 0) < 0.9, "a part to be loaded")
    wait_until(lambda: re.search(r"v +loading [1-8]\d%", run("top", "--once", "--interval=10")),
               "top to show it")
    shop.execute("SELECT pg_advisory_unlock(1)")
    shop.assert_stored_equals_query("v")


def test_watch_in_a_terminal(cli, private_db):
    db = open_shop(private_db())
    with terminal(f"{cli} watch revenue", db.server.client_environment(db.name), 100) as window:
        window.until("Europe")
        for region in (ESCAPES, "e\u0301界🙂", "界" * 100_000):
            order(db, region, 7)
        assert window.until("5 rows")[1:7] == [
            "region" + " " * 46 + "total", SPELLED_OUT + " " * 11 + "7", "Asia" + " " * 51 + "10",
            "Europe" + " " * 50 + "5", "e\u0301界🙂" + " " * 51 + "7", "界" * 24 + "…" + " " * 7 + "7"]
        assert "taken" not in window.tmux("display-message", "-p", "#{pane_title}")

        window.resize(40, 5)
        window.until("rows 1 to 2")
        window.tmux("send-keys", "End")
        assert window.until("rows 4 to 5")[3] == "界" * 9 + "…" + " " * 7 + "7"
        window.resize(3, 1)
        window.until("q…")
        window.resize(100, 12)
        window.until("界" * 24)

        db.server.stop()
        try:
            assert "Europe" in "".join(window.until("connection lost"))
        finally:
            db.server.start()
        db.reconnect()
        db.execute("DROP LIVE VIEW revenue")
        window.until("does not exist")
        db.execute("CREATE LIVE VIEW revenue AS SELECT count(*) AS sold FROM orders")
        assert window.until("q quits")[1:3] == ["sold", "   5"]
        window.tmux("send-keys", "q")
        assert "-echo " not in " ".join(window.until("exit code 0\nspeed"))


def test_top_in_a_terminal(cli, shop):
    shop.server.log.expect("invalid input syntax")
    shop.execute('CREATE TABLE typed (t text); CREATE LIVE VIEW "界" AS SELECT t::int FROM typed')
    environment = shop.server.client_environment(shop.name)
    with terminal(f"{cli} top --interval=50", environment, 180) as window:
        window.until("live views: 2, not live: 0")
        end_sessions(shop)
        window.until("connection lost")
        shop.execute("INSERT INTO typed VALUES (%s)", [ESCAPES])
        assert window.until(SPELLED_OUT)[2].split()[:2] == ['"界"', "error"]
        window.resize(30, 4)
        window.until("q quits, arrows scroll; rows…")
        window.tmux("send-keys", "C-c")


def test_doctor_passes_a_good_server_and_names_failed_views(shop, run, role):
    assert "FIX" not in run("doctor")
    assert "skipped" in run("doctor", "-U", role)
    shop.execute("REFRESH LIVE VIEW revenue WITH NO DATA")
    assert 'Run "REFRESH LIVE VIEW revenue".' in run("doctor", code=1)


def test_following_the_doctor_fixes_a_server(cli, private_server):
    server = private_server({"shared_preload_libraries": "pg_stat_statements",
                             "wal_level": "replica",
                             "output_plugin_libraries": None, "max_worker_processes": 2,
                             "max_replication_slots": 0, "autovacuum": "off"})

    def doctor():
        return subprocess.run([cli, "doctor"], env=server.client_environment(), text=True,
                              capture_output=True)

    advice = doctor()
    assert advice.returncode == 1 and "'pg_stat_statements, live_views'" in advice.stdout
    lines = [quoted for quoted in advice.stdout.split('"')[1::2] if " = " in quoted]
    with open(server.data / "postgresql.conf", "a") as configuration:
        print(*lines, sep="\n", file=configuration)
    server.restart()
    with server.connect() as connection:
        connection.execute("CREATE EXTENSION live_views; CREATE LIVE VIEW v AS SELECT 1")
        connection.execute("SELECT live_views.wait('v', '60s')")
    assert doctor().returncode == 0
