import base64
import concurrent.futures
import hashlib
import hmac
import http.client
import json
import re
import socket
import threading
import time
import urllib.error
import urllib.parse
import urllib.request

import pytest

from connect.program import Program
from harness.installation import REPOSITORY

SECRET = "webhook-s3cret"
TOKEN = {"Authorization": f"Bearer {SECRET}"}


def post(port, body, headers=TOKEN, method="POST"):
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=60)
    try:
        connection.request(method, "/", body, headers)
        response = connection.getresponse()
        return response.status, json.load(response)
    finally:
        connection.close()


def sign(text):
    return hmac.new(SECRET.encode(), text.encode(), hashlib.sha256).hexdigest()


def start(program, *options):
    """Returns the port."""
    program.environment["LIVE_VIEWS_WEBHOOK_SECRET"] = SECRET
    program.start("source", "webhook", "--listen", "0", *options)
    program.wait_until(lambda: "listening" in program.log(), "the endpoint")
    return int(re.search(r"port (\d+)", program.log())[1])


@pytest.fixture
def listen(db, program):
    db.execute("CREATE TABLE t (n int CHECK (n > 0))")
    return lambda *options: start(program, "--into", "t", *options)


def test_a_request_is_loaded_whole_or_refused_whole(db, program, listen):
    port = listen("--max-bytes", 100)
    with open("/proc/net/tcp") as sockets:
        assert f" 0100007F:{port:04X} 00000000:0000 0A" in sockets.read()
    assert post(port, '{"n": 1}') == (200, {"rows": 1, "rejected": 0})
    assert post(port, '[{"n": 2},\n{"n": 3}]')[0] == 200
    status, answer = post(port, '{"n": 4}\n{"n": -5}\n', {**TOKEN, "Idempotency-Key": "a"})
    assert status == 400 and "line 2" in answer["error"] and "t_n_check" in answer["error"]
    assert post(port, '{"n": 4}', {**TOKEN, "Idempotency-Key": "a"})[1]["rows"] == 1
    assert post(port, '{"n": 4}', {**TOKEN, "Idempotency-Key": "a"}) == (200, {"repeated": True})

    assert post(port, None, {})[0] == 401
    assert post(port, None, {"Authorization": f"Bearer {SECRET}x"})[0] == 401
    assert post(port, None, method="GET")[0] == 405
    assert post(port, None, {**TOKEN, "Content-Length": "101"})[0] == 413
    with pytest.raises(ConnectionError):
        post(port, iter([b'{"n": 9}\n'] * 12))
    assert db.rows("TABLE t") == [(1,), (2,), (3,), (4,)]
    assert SECRET not in program.log()


def test_a_signature_takes_the_place_of_the_token(db, listen):
    port = listen("--signature-header", "X-Hub-Signature-256", "--format", "csv")
    signed = {"X-Hub-Signature-256": "sha256=" + sign("n\n1\n")}
    assert post(port, "n\n2\n", signed)[0] == post(port, "n\n1\n", TOKEN)[0] == 401
    assert post(port, "n\n1\n", signed)[0] == 200
    assert db.rows("TABLE t") == [(1,)]


def test_there_is_no_endpoint_without_a_secret(program):
    assert "a secret is needed" in program.fails("source", "webhook", "--into", "t", status=2)


def test_a_password_takes_the_place_of_the_token(db, listen):
    port = listen()
    for pair, status in [(f"anyone:{SECRET}", 200), (f"{SECRET}:wrong", 401), (SECRET, 401)]:
        basic = {"Authorization": "Basic " + base64.b64encode(pair.encode()).decode()}
        assert post(port, '{"n": 1}' if status == 200 else None, basic)[0] == status
    assert post(port, None, {"Authorization": "Basic ?"})[0] == 401
    assert db.rows("TABLE t") == [(1,)]


def follow_recipe(db, program, heading, directory):
    """Runs the manual's SQL and command, and returns the port."""
    section = (REPOSITORY / "docs/connectors.md").read_text().split(f"### {heading}\n")[1]
    sql, command = re.findall(r"```\w+\n(.*?)```", section, re.DOTALL)[:2]
    db.execute(sql)
    (directory / "secret").write_text(SECRET + "\n")
    return start(program, *[directory / word if word == "secret" else word
                            for word in command.replace("\\\n", "").split()[3:]])


def test_github(db, program, tmp_path):
    port = follow_recipe(db, program, "GitHub", tmp_path)
    large = {"commits": ["x" * 1000] * 1100, "repository": {"full_name": "a/b"}}
    small = {"zen": "a + b & c"}
    for delivery, kind, body in [
            ("1", "push", json.dumps(large)), ("1", "push", json.dumps(large)),
            ("2", "ping", urllib.parse.urlencode({"payload": json.dumps(small)}))]:
        assert post(port, body, {"X-Hub-Signature-256": "sha256=" + sign(body),
                                 "X-GitHub-Delivery": delivery, "X-GitHub-Event": kind})[0] == 200
    assert db.rows("SELECT _x_github_event, payload FROM github_events ORDER BY received_at") == [
        ("push", large), ("ping", small)]
    assert db.rows("TABLE pushes") == [("a/b", 1)]


def test_stripe(db, program, tmp_path):
    port = follow_recipe(db, program, "Stripe", tmp_path)
    event = {"id": "evt_1", "type": "charge.succeeded", "created": 1706745600,
             "data": {"object": {"amount": 5, "currency": "eur"}}}
    body, now = json.dumps(event, indent=2), int(time.time())

    def send(at, scheme="v1", signed_at=None):
        signature = sign(f"{signed_at or at}.{body}")
        return post(port, body, {"Stripe-Signature": f"t={at},v1={'0' * 64},{scheme}={signature}"})

    assert send(now - 400)[0] == send(now, "v0")[0] == send(now, signed_at=now - 400)[0] == 401
    assert post(port, body, {"Stripe-Signature": sign(body)})[0] == 401
    assert [send(now), send(now + 1)] == [(200, {"rows": 1, "rejected": 0}),
                                          (200, {"repeated": True})]
    assert db.rows("SELECT id, extract(epoch FROM created), event FROM stripe_events") == [
        ("evt_1", 1706745600, event)]
    assert db.rows("TABLE charged") == [("eur", 5)]


def test_slack(db, listen):
    port = listen("--signature-header", "X-Slack-Signature")

    def send(body, at):
        return post(port, body, {"X-Slack-Request-Timestamp": at,
                                 "X-Slack-Signature": "v0=" + sign(f"v0:{at}:{body}")})

    check, now = '{"type": "url_verification", "challenge": "abc"}', int(time.time())
    assert send(check, now) == (200, {"challenge": "abc"})
    assert send(check, now - 400)[0] == post(port, check, {})[0] == 401
    assert send('{"n": 1}', now)[0] == 200
    assert db.rows("TABLE t") == [(1,)]


def test_meta_can_subscribe(listen):
    url = (f"http://127.0.0.1:{listen('--signature-header', 'X-Hub-Signature-256')}/"
           "?hub.mode=subscribe&hub.challenge=42&hub.verify_token=")
    client = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    assert client.open(url + SECRET).read() == b"42"
    with pytest.raises(urllib.error.HTTPError, match="401"):
        client.open(url + "wrong")


def test_a_request_waits_for_a_new_connection(db, listen):
    port = listen()
    for n in (1, 2):
        db.execute("SELECT pg_terminate_backend(pid, 10000) FROM live_views.source_runs")
        db.server.log.expect("terminating connection")
        assert post(port, json.dumps({"n": n})) == (200, {"rows": 1, "rejected": 0})
    assert db.rows("TABLE t") == [(1,), (2,)]


@pytest.mark.slow
def test_no_success_is_answered_without_a_commit(cli, private_db, tmp_path):
    db = private_db()
    program = Program(cli, db, tmp_path)
    try:
        port = start(program, "--into=t")
        db.server.stop(immediately=True)
        with concurrent.futures.ThreadPoolExecutor() as pool:
            answers = [pool.submit(post, port, body, {**TOKEN, **more}) for body, more in [
                ("1", {}), ("2", {}), ("3", {"X-GitHub-Delivery": "a"}),
                ("{", {"X-GitHub-Delivery": "b"})]]
        assert [answer.result()[0] for answer in answers] == [503] * 4
        db.server.start()
        db.reconnect()
        assert post(port, "4")[0] == 200
        assert db.rows("TABLE t") == [(3,), (4,)]  # GitHub will not send its delivery again.
        assert 'delivery "b" was kept, but cannot be loaded' in program.log()
    finally:
        program.stop_all()


def test_kills_while_a_sender_retries(db, program):
    db.execute("CREATE TABLE t (n int, part int)")
    program.environment["LIVE_VIEWS_WEBHOOK_SECRET"] = SECRET
    accepted, done = [], threading.Event()

    def send():
        while not done.is_set():
            n = len(accepted) + 1
            body = json.dumps([{"n": n, "part": part} for part in range(20)])
            try:
                if post(port, body, {**TOKEN, "Idempotency-Key": n})[0] == 200:
                    accepted.append(n)
            except (OSError, http.client.HTTPException, ValueError):
                done.wait(0.005)

    with socket.socket() as reservation:  # Keeps the port from others while no program has it.
        reservation.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        reservation.bind(("127.0.0.1", 0))
        port = reservation.getsockname()[1]
        arguments = ["source", "webhook", "--into", "t", "--listen", port]
        sender = threading.Thread(target=send)
        sender.start()
        try:
            program.kill_repeatedly(arguments, lambda: len(accepted))
            program.start(*arguments)
            before = len(accepted)
            program.wait_until(lambda: len(accepted) > before, "a last request")
        finally:
            done.set()
            sender.join()
    assert db.multiset("TABLE t") == db.multiset(
        f"SELECT * FROM generate_series(1, {len(accepted)}) n, generate_series(0, 19) part")
