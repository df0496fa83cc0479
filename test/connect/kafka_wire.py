"""What a broker does and the mock cluster cannot, in Kafka's protocol."""

import contextlib
import socket
import socketserver
import struct
import threading
import time

_PRODUCE, _METADATA, _API_VERSIONS, _DESCRIBE_CONFIGS = 0, 3, 18, 32


def _string(text):
    return struct.pack(">h", len(text)) + text.encode()


def _framed(content):
    return struct.pack(">i", len(content)) + content


def _read_frame(stream):
    return stream.read(struct.unpack(">i", stream.read(4))[0])


def _connect(cluster):
    return socket.create_connection(("127.0.0.1", int(cluster.brokers.split(":")[1])))


def _crc32c(content):
    crc = 0xFFFFFFFF
    for byte in content:
        crc ^= byte
        for _ in range(8):
            crc = crc >> 1 ^ (0x82F63B78 if crc & 1 else 0)
    return crc ^ 0xFFFFFFFF


def produce_after_gap(cluster, topic, key, value, is_damaged=False):
    """Writes a batch of two messages as compaction leaves it, without the first."""
    def short(number):
        assert number < 64
        return bytes([2 * number])

    cluster.flush()
    message = b"\0\0" + short(1) + short(len(key)) + key + short(len(value)) + value + b"\0"
    now = int(time.time() * 1000)
    content = (struct.pack(">hiqqqhii", 0, 1, now, now, -1, -1, -1, 2)
               + short(len(message)) + message)
    batch = bytes(8) + _framed(struct.pack(">ibI", 0, 2, _crc32c(content) ^ is_damaged) + content)
    with _connect(cluster) as connection:
        connection.sendall(_framed(
            struct.pack(">hhihhhii", _PRODUCE, 3, 0, -1, -1, 1, 1000, 1) + _string(topic)
            + struct.pack(">ii", 1, 0) + _framed(batch)))
        _read_frame(connection.makefile("rb"))


class DescribingBroker(socketserver.ThreadingTCPServer):
    """Stands in front of a cluster, and gives `settings` as those of any topic."""

    daemon_threads = True

    def __init__(self, cluster, settings):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.cluster, self.settings = cluster, settings
        self.brokers = f"127.0.0.1:{self.server_address[1]}"
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def __exit__(self, *exception):
        self.shutdown()
        self.server_close()


class _Handler(socketserver.StreamRequestHandler):
    def handle(self):
        with _connect(self.server.cluster) as broker, contextlib.suppress(OSError, struct.error):
            answers = broker.makefile("rb")
            while True:
                request = _read_frame(self.rfile)
                kind, version = struct.unpack(">hh", request[:4])
                if kind == _DESCRIBE_CONFIGS:
                    answer = request[4:8] + self._settings()
                else:
                    broker.sendall(_framed(request))
                    answer = _read_frame(answers)
                if kind == _API_VERSIONS and version < 3:
                    [count] = struct.unpack(">i", answer[6:10])
                    answer = (answer[:6] + struct.pack(">ihhh", count + 1, _DESCRIBE_CONFIGS, 0, 0)
                              + answer[10:])
                if kind == _METADATA:
                    answer = answer.replace(*(
                        b"127.0.0.1" + struct.pack(">i", port)
                        for port in [broker.getpeername()[1], self.server.server_address[1]]))
                self.wfile.write(_framed(answer))

    def _settings(self):
        entries = [_string(name) + _string(value) + bytes(3)
                   for name, value in self.server.settings.items()]
        return (struct.pack(">iihhb", 0, 1, 0, -1, 2) + _string("in")
                + struct.pack(">i", len(entries)) + b"".join(entries))
