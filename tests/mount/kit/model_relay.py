"""A TCP relay between a worker and the tracker that loses replies.

The tracker has acted on a request by the time its reply is lost, so the worker's next try is a
repeat. Unlike kit.proxy, this keeps connections and parses nothing, since every request of a long
run passes through it.
"""

import selectors
import socket
import threading
from contextlib import suppress
from random import Random

from kit.cluster import HOST


class LossyRelay:
    def __init__(self, target, seed):
        host, port = target.split(":")
        self.target, self.random = (host, int(port)), Random(seed)
        self.loss = 0.0  # the share of replies to lose
        self.dropped = 0
        self.listener = socket.create_server((HOST, 0))
        self.address = f"{HOST}:{self.listener.getsockname()[1]}"
        self.selector = selectors.DefaultSelector()
        self.selector.register(self.listener, selectors.EVENT_READ)
        self.closing = False
        self.thread = threading.Thread(target=self.serve, daemon=True)
        self.thread.start()

    def serve(self):
        while not self.closing:
            for key, _ in self.selector.select(0.1):
                if key.fileobj is self.listener:
                    self.accept()
                elif key.fileobj.fileno() >= 0:
                    self.pass_on(key.fileobj, *key.data)

    def accept(self):
        worker, _ = self.listener.accept()
        try:
            tracker = socket.create_connection(self.target, timeout=10)
        except OSError:
            worker.close()
            return
        for source, sink in [(worker, tracker), (tracker, worker)]:
            source.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            self.selector.register(source, selectors.EVENT_READ, (sink, source is tracker))

    def pass_on(self, source, sink, is_reply):
        with suppress(OSError):
            data = source.recv(1 << 16)
            if data and is_reply and self.random.random() < self.loss:
                self.dropped += 1
            elif data:
                sink.sendall(data)
                return
        for end in (source, sink):
            self.selector.unregister(end)
            end.close()

    def close(self):
        self.closing = True
        self.thread.join(30)
        for key in list(self.selector.get_map().values()):
            key.fileobj.close()
        self.selector.close()
