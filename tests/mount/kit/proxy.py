"""An HTTP proxy on loopback that lets a test watch, delay and spoil what nodes exchange."""

import contextlib
import http.client
import http.server
import socketserver
import threading

from kit.wire import READ, exchange


class Call(http.server.BaseHTTPRequestHandler):
    """One request. The connection is closed unless a whole reply is sent."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        self.body = self.rfile.read(int(self.headers["Content-Length"]))
        self.close_connection = True
        self.fields = {}
        self.server.rule(self)

    def forward(self):
        """The real node's reply."""
        self.status, fields, reply = exchange(self.server.target, self.path, self.body)
        self.fields = {name: fields[name] for name in fields if name.startswith("Shufflefs-")}
        return reply

    def send(self, reply, only=None):
        """Announces the whole reply, and sends it or `only` its first bytes."""
        self.send_response(self.status)
        self.send_header("Content-Length", str(len(reply)))
        for name, value in self.fields.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(reply[:only])
        self.close_connection = only is not None

    def relay(self):
        self.send(self.forward())

    def handle(self):
        with contextlib.suppress(OSError, http.client.HTTPException):
            super().handle()

    def log_message(self, *_):
        pass


class Proxy(http.server.ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, target, at=("127.0.0.1", 0)):
        super().__init__(at, Call)
        self.target = target
        self.address = f"{at[0]}:{self.server_port}"
        self.holding, self.released = threading.Event(), threading.Event()
        self.heal()
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def server_bind(self):
        """Unlike HTTPServer's, this asks no resolver for the name of the address."""
        socketserver.TCPServer.server_bind(self)
        self.server_port = self.server_address[1]

    def heal(self):
        self.rule = Call.relay

    def on(self, path, rule):
        self.rule = lambda call: rule(call) if call.path == path else call.relay()

    def hold_reads(self):
        """Stops each reply with block data halfway, until `released` is set."""

        def hold(call):
            reply = call.forward()
            call.send(reply, only=len(reply) // 2)
            self.holding.set()
            self.released.wait(120)
            call.wfile.write(reply[len(reply) // 2 :])

        self.on(READ, hold)

    def close(self):
        self.released.set()
        self.shutdown()
        self.server_close()
