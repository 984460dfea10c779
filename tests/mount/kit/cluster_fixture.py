"""What the `cluster` fixture gives a test."""

from concurrent.futures import ThreadPoolExecutor

from kit.cluster import new_address
from kit.proxy import Proxy


class Cluster:
    """The first node that is added is the tracker."""

    def __init__(self, make_node):
        self.make_node = make_node
        self.tracker_address = None
        self.proxies = []
        self.threads = ThreadPoolExecutor(64)

    def add(self, *flags, listen=None, join=None, **options):
        listen = listen or new_address()
        joining = ("--join", join or self.tracker_address) if self.tracker_address else ()
        self.tracker_address = self.tracker_address or listen
        return self.make_node("--listen", listen, *joining, "--memory", "256M", *flags, **options)

    def proxy(self, target, **options):
        self.proxies.append(Proxy(target, **options))
        return self.proxies[-1]

    def add_behind_proxy(self, *flags):
        """A node that peers reach only through the proxy that comes with it."""
        proxy = self.proxy(new_address())
        return self.add("--advertise", proxy.address, *flags, listen=proxy.target), proxy

    def in_background(self, function, *arguments):
        return self.threads.submit(function, *arguments)

    def close(self):
        for proxy in self.proxies:
            proxy.close()
        self.threads.shutdown(wait=False)
