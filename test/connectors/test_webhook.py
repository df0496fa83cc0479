import contextlib
import hashlib
import hmac
import http.client
import json
import re
import socket
import threading

import pytest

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


@pytest.fixture
def listen(db, program):
    db.execute("CREATE TABLE t (n int CHECK (n > 0))")
    program.environment["LIVE_VIEWS_WEBHOOK_SECRET"] = SECRET

    def start(*options):
        program.start("source", "webhook", "--into", "t", "--listen", "0", *options)
        program.wait_until(lambda: "listening" in program.log(), "the endpoint")
        return int(re.search(r"port (\d+)", program.log())[1])

    return start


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
    signed = {"X-Hub-Signature-256":
              "sha256=" + hmac.new(SECRET.encode(), b"n\n1\n", hashlib.sha256).hexdigest()}
    assert post(port, "n\n2\n", signed)[0] == post(port, "n\n1\n", TOKEN)[0] == 401
    assert post(port, "n\n1\n", signed)[0] == 200
    assert db.rows("TABLE t") == [(1,)]


def test_there_is_no_endpoint_without_a_secret(program):
    assert "a secret is needed" in program.fails("source", "webhook", "--into", "t", status=2)


def test_no_success_is_answered_without_a_commit(db, program, listen):
    port = listen()
    db.execute("SELECT pg_terminate_backend(pid, 10000) FROM live_views.source_runs")
    db.server.log.expect("terminating connection")
    with contextlib.suppress(ConnectionError):  # It may have noticed first, and stopped listening.
        assert post(port, '{"n": 1}')[0] == 503
    assert db.rows("TABLE t") == []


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
