"""A real S3 server on loopback, and a relay in front of it that can be told to misbehave."""

import hashlib
import http.client
import http.server
import os
import re
import subprocess
import threading
from pathlib import Path

import pytest

from kit.cluster import curl, new_address
from kit.harness import eventually

KEY_ID, SECRET_KEY = "test-key-id", "test/secret+key"
CREDENTIALS = {"AWS_ACCESS_KEY_ID": KEY_ID, "AWS_SECRET_ACCESS_KEY": SECRET_KEY}


def find_minio():
    program = Path(os.environ.get("SHUFFLEFS_ENGINES", "/nonexistent")) / "minio/bin/minio"
    if not program.exists():
        pytest.skip("SHUFFLEFS_ENGINES has no minio; see docs/testing.md")
    return program


class Minio:
    def __init__(self, folder):
        self.address, self.log = new_address(), folder / "log"
        environment = {"MINIO_ROOT_USER": KEY_ID, "MINIO_ROOT_PASSWORD": SECRET_KEY}
        environment |= {"MINIO_UPDATE": "off", "MINIO_BROWSER": "off", "HOME": str(folder)}
        with self.log.open("ab") as log:
            self.process = subprocess.Popen(
                [find_minio(), "server", "--quiet", "--address", self.address, folder / "data"],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                env=environment | {"PATH": os.environ["PATH"]},
            )

    def answers(self):
        assert self.process.poll() is None, self.log.read_text()
        return self.ask("GET", "")[0] == 200

    def close(self):
        self.process.kill()
        self.process.wait(timeout=60)

    def ask(self, method, target, body=None):
        signing = ["--aws-sigv4", "aws:amz:us-east-1:s3", "--user", f"{KEY_ID}:{SECRET_KEY}"]
        signing += [
            "-H",
            f"x-amz-content-sha256: {hashlib.sha256((body or '').encode()).hexdigest()}",
        ]
        sending = ["--data-binary", body] if body is not None else []
        return curl(f"http://{self.address}/{target}", "-X", method, *signing, *sending)


class Bucket:
    """One test's own. Nodes reach it through `relay`."""

    def __init__(self, minio, name):
        self.minio, self.name = minio, name
        eventually(lambda: minio.ask("PUT", name)[0] == 200)
        self.relay = Relay(minio.address)
        self.flags = ("--object-store", f"s3://{name}/{name} prefix+é")
        self.flags += ("--s3-endpoint", f"http://{self.relay.address}")

    def _keys(self, query):
        code, body = self.minio.ask("GET", f"{self.name}?{query}")
        assert code == 200, body
        return re.findall(r"<Key>(.*?)</Key>", body.decode())

    def objects(self):
        """The first thousand."""
        return self._keys("list-type=2")

    def unfinished(self):
        """MinIO lists those of every bucket."""
        return [key for key in self._keys("uploads=") if key.startswith(f"{self.name} ")]

    def is_empty(self):
        return not self.objects() and not self.unfinished()


def s3_error(code):
    return (
        f'<?xml version="1.0"?>\n<Error><Code>{code}</Code><Message>no</Message></Error>'.encode()
    )


class Relay(http.server.ThreadingHTTPServer):
    """`before(request)` may give (status, body) to answer in the server's place, or HANG_UP.
    `after(request, status, body)` may do the same once the server has acted."""

    HANG_UP = "hang up"
    request_queue_size = 128

    def __init__(self, target):
        self.address, self.target, self.requests = new_address(), target, []
        self.mend()
        host, port = self.address.split(":")
        super().__init__((host, int(port)), _Handler)
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def server_bind(self):
        """Without the look-up of its own name that HTTPServer makes."""
        self.socket.bind(self.server_address)

    def handle_error(self, request, client_address):
        """Nodes are killed in mid-request."""

    def mend(self):
        self.before = self.after = lambda *_: None

    def close(self):
        self.shutdown()
        self.socket.close()


class _Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def _ask_server(self, body):
        connection = http.client.HTTPConnection(self.server.target, timeout=60)
        try:
            connection.request(self.command, self.path, body, dict(self.headers))
            reply = connection.getresponse()
            return reply.status, reply.read(), reply.getheaders()
        finally:
            connection.close()

    def _relay(self):
        body, fields = self.rfile.read(int(self.headers["Content-Length"] or 0)), []
        self.server.requests.append((self.command, self.path))
        if not (answer := self.server.before(self)):
            *answer, fields = self._ask_server(body)
            answer = self.server.after(self, *answer) or answer
        if answer == Relay.HANG_UP:
            self.close_connection = True
            return
        self.send_response(answer[0])
        for name, value in fields:
            if name.lower() in ("etag", "content-range"):
                self.send_header(name, value)
        self.send_header("Content-Length", len(answer[1]))
        self.end_headers()
        self.wfile.write(answer[1])

    do_GET = do_PUT = do_POST = do_DELETE = _relay

    def log_message(self, *_):
        pass
