"""Two services that hold the bucket `logs`: a stand-in that is quick to start, and SeaweedFS."""

import hashlib
import http.client
import http.server
import json
import socket
import subprocess
import threading
import time
import urllib.parse
from xml.sax.saxutils import escape

import pytest

from connect.program import TOOLS
from harness.server import wait_until

CREDENTIALS = {"AWS_ACCESS_KEY_ID": "reader", "AWS_SECRET_ACCESS_KEY": "s3-s3cret"}


class StandIn(http.server.ThreadingHTTPServer):
    """Lists in short pages, and does not check signatures."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.objects = {}
        self.times = {}
        self.archived = set()
        self.failures = []  # statuses for the next requests
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def put(self, key, content):
        self.objects[key] = (content, f'"{hashlib.sha1(content).hexdigest()}"')

    def copy(self, key, to):
        """As with encryption, the copy has another ETag."""
        self.times[to] = time.strftime("%Y-%m-%dT%H:%M:%S.000Z", time.gmtime())
        self.objects[to] = (self.objects[key][0], f'"{len(self.times)}"')

    def delete(self, key):
        del self.objects[key]

    def close(self):
        self.shutdown()
        self.server_close()

    def handle_error(self, request, client_address):
        """Clients are killed in mid-request."""


class _Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        url = urllib.parse.urlsplit(self.path)
        key = urllib.parse.unquote(url.path[6:])
        if self.server.failures:
            status, body = self.server.failures.pop(), b""
        elif key in self.server.archived:
            status, body = 403, b"<Error><Code>InvalidObjectState</Code></Error>"
        elif url.path == "/logs":
            status, body = 200, self._listing(dict(urllib.parse.parse_qsl(url.query)))
        else:
            body, tag = self.server.objects.get(key, (b"", None))
            status = 404 if not tag else 200 if self.headers["If-Match"] == tag else 412
        self.send_response(status)
        self.send_header("Content-Length", len(body))
        self.end_headers()
        self.wfile.write(body)

    def _listing(self, query):
        found = [(key, *entry) for key, entry in sorted(self.server.objects.copy().items())
                 if key.startswith(query["prefix"]) and key > query.get("continuation-token", "")]
        spell = urllib.parse.quote_plus if query.get("encoding-type") == "url" else escape
        xml = "".join(f"<Contents><Key>{spell(key)}</Key><ETag>{tag}</ETag>"
                      f"<LastModified>{self.server.times.get(key, '')}</LastModified>"
                      f"<Size>{len(content)}</Size></Contents>" for key, content, tag in found[:20])
        if spell is not escape:
            xml += "<EncodingType>url</EncodingType>"
        if len(found) > 20:
            xml += f"<NextContinuationToken>{escape(found[19][0])}</NextContinuationToken>"
        return f"<ListBucketResult>{xml}</ListBucketResult>".encode()

    def log_message(self, *arguments):
        pass


class Seaweed:
    url = "http://127.0.0.1:8333"

    def __init__(self, directory):
        is_isolated = [name for _, name in socket.if_nameindex()] == ["lo"]
        if not (is_isolated and (TOOLS / "seaweedfs").exists()):
            pytest.skip("`make test-connectors-all` runs SeaweedFS, in a network of its own")
        (directory / "s3.json").write_text(json.dumps({"identities": [
            {"name": "reader", "actions": ["Read", "List"], "credentials": [
                dict(zip(["accessKey", "secretKey"], CREDENTIALS.values()))]},
            {"name": "anonymous", "actions": ["Admin"]}]}))
        with open(directory / "log", "w") as log:
            self._process = subprocess.Popen(
                [TOOLS / "seaweedfs/bin/weed", "server", f"-dir={directory}", "-ip=127.0.0.1",
                 "-s3", "-s3.config=s3.json", "-master.telemetry=false",
                 "-master.volumeSizeLimitMB=64", "-volume.max=100", "-volume.minFreeSpace=10MiB"],
                cwd=directory, env={}, stdout=log, stderr=log)

    def wait_until_ready(self):
        wait_until(lambda: self._put("/logs", b"") and self._put("/logs/ready", b"."), "SeaweedFS")

    def put(self, key, content):
        assert self._put("/logs/" + urllib.parse.quote(key), content)

    def copy(self, key, to):
        assert self._put(f"/logs/{to}", b"", {"x-amz-copy-source": f"/logs/{key}"})

    def delete(self, key):
        assert self._put(f"/logs/{key}", b"", method="DELETE")

    def close(self):
        self._process.kill()
        self._process.wait()

    def _put(self, path, content, headers=None, method="PUT"):
        connection = http.client.HTTPConnection("127.0.0.1", 8333, timeout=60)
        try:
            connection.request(method, path, content, headers or {})
            return connection.getresponse().status in (200, 204, 409)
        except OSError:
            return False
        finally:
            connection.close()
