"""librdkafka's mock cluster, which speaks Kafka's protocol on loopback, and a schema registry."""

import ctypes
import http.server
import json
import subprocess
import threading
from ctypes import c_char_p, c_int, c_size_t, c_void_p
from typing import Any, NamedTuple

_PRODUCER = 0
_COPY_AND_BLOCK = 0x2 | 0x4


class Message(NamedTuple):
    partition: int
    key: bytes | None
    value: bytes | None


def _call(name: str, result: Any, *arguments: Any) -> Any:
    function = getattr(_library, f"rd_kafka_{name}")
    function.restype = result
    return function(*arguments)


_library = ctypes.CDLL("librdkafka.so.1")


class Cluster:
    """Each partition keeps only its last 5 MB."""

    def __init__(self) -> None:
        configuration = c_void_p(_call("conf_new", c_void_p))
        for name, value in [(b"log_level", b"0"), (b"enable.idempotence", b"true"),
                            (b"test.mock.num.brokers", b"1"), (b"linger.ms", b"1")]:
            _call("conf_set", c_int, configuration, name, value, None, c_size_t(0))
        self._client = c_void_p(_call("new", c_void_p, _PRODUCER, configuration, None, c_size_t(0)))
        self._mock = c_void_p(_call("handle_mock_cluster", c_void_p, self._client))
        self.brokers: str = _call("mock_cluster_bootstraps", c_char_p, self._mock).decode()
        self._topics: dict[str, c_void_p] = {}

    def close(self) -> None:
        for topic in self._topics.values():
            _call("topic_destroy", None, topic)
        _call("destroy", None, self._client)

    def create_topic(self, name: str, partitions: int = 1) -> None:
        if _call("mock_topic_create", c_int, self._mock, name.encode(), partitions, 1):
            raise RuntimeError(f"could not create {name}")
        self._topics[name] = c_void_p(
            _call("topic_new", c_void_p, self._client, name.encode(), None))

    def set_up(self, is_up: bool) -> None:
        _call("mock_broker_set_up" if is_up else "mock_broker_set_down", c_int, self._mock, 1)

    def set_topic_error(self, topic: str, code: int) -> None:
        """For the answers about its metadata."""
        _call("mock_topic_set_error", None, self._mock, topic.encode(), code)

    def fail_next_produce(self, code: int) -> None:
        _call("mock_push_request_errors_array", None, self._mock, 0, c_size_t(1), (c_int * 1)(code))

    def produce(self, topic: str, value: bytes | None, key: bytes | None = None,
                partition: int = 0) -> None:
        if _call("produce", c_int, self._topics[topic], partition, _COPY_AND_BLOCK, value,
                 c_size_t(len(value or b"")), key, c_size_t(len(key or b"")), None):
            raise RuntimeError(f"could not produce to {topic}")

    def flush(self) -> None:
        if _call("flush", c_int, self._client, 60000):
            raise TimeoutError("the broker did not take the messages")

    def read(self, topic: str) -> list[Message]:
        """With kcat."""
        output = subprocess.check_output(
            ["kcat", "-C", "-b", self.brokers, "-t", topic, "-e", "-q", "-F", "/dev/null",
             "-X", "fetch.wait.max.ms=10", "-f", "%p %K %S\n%k%s"], timeout=60)
        messages = []
        at = 0
        while at < len(output):
            end = output.index(b"\n", at)
            partition, *sizes = map(int, output[at:end].split())
            at = end + 1
            parts = []
            for size in sizes:
                parts.append(None if size < 0 else output[at:at + size])
                at += max(size, 0)
            messages.append(Message(partition, *parts))
        return messages


class Registry(http.server.ThreadingHTTPServer):
    """The part of Confluent's protocol that clients use, on loopback."""

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), _RegistryHandler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.entries: dict[str, dict[str, Any]] = {}
        self.authorizations: set[str | None] = set()
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def add(self, subject: str, entry: dict[str, Any]) -> int:
        number = len(self.entries) + 1
        self.entries[f"/schemas/ids/{number}"] = entry
        self.entries[f"/subjects/{subject}/versions/1"] = entry
        return number


class _RegistryHandler(http.server.BaseHTTPRequestHandler):
    server: Registry

    def do_GET(self) -> None:
        self.server.authorizations.add(self.headers["Authorization"])
        entry = self.server.entries.get(self.path)
        self._answer(200 if entry else 404, entry or {"error_code": 40403})

    def do_POST(self) -> None:
        entry = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self._answer(200, {"id": self.server.add(self.path.split("/")[2], entry)})

    def _answer(self, status: int, body: dict[str, Any]) -> None:
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, format: str, *arguments: Any) -> None:
        pass
