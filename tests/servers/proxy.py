"""A TCP proxy with a fixed address and a changeable target, like a managed Redis endpoint."""

import select
import socket
import socketserver
import threading
from contextlib import suppress

from tests.servers.process import HOST


class _Relay(socketserver.BaseRequestHandler):
    def setup(self):
        self.server.relays.add(self)

    def finish(self):
        self.request.close()
        self.server.relays.remove(self)

    def handle(self):
        proxy, port = self.server, self.server.target_port
        with suppress(OSError), socket.create_connection((HOST, port)) as upstream:
            peers = {self.request: upstream, upstream: self.request}
            while True:
                for source in select.select(peers, [], [])[0]:
                    if not (chunk := source.recv(2**16)):
                        return
                    if port not in proxy.unreachable_ports:
                        peers[source].sendall(chunk)


class Proxy(socketserver.ThreadingTCPServer):
    """Forwards new connections to `target_port`. Open connections keep their original target.

    Traffic to and from `unreachable_ports` is dropped.
    """

    daemon_threads = True
    request_queue_size = 64

    def __init__(self, target_port):
        super().__init__((HOST, 0), _Relay)
        self.target_port, self.unreachable_ports = target_port, set()
        self.relays = set()
        self.port = self.server_address[1]

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()
