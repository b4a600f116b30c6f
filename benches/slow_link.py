"""A proxy that holds back each request, as a distant store does."""

import multiprocessing
import socket
import threading
import time
from contextlib import suppress
from urllib.parse import urlsplit

METHODS = (b"GET /", b"PUT /", b"HEAD /", b"POST /", b"DELETE /")


def relay(source: socket.socket, target: socket.socket, delay: float) -> None:
    target.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    with suppress(OSError):
        while data := source.recv(1 << 20):
            if delay and data.startswith(METHODS):
                time.sleep(delay)
            target.sendall(data)
        target.shutdown(socket.SHUT_WR)


def before(endpoint: str, delay: float) -> str:
    """Starts a proxy for `endpoint` that lasts as long as the process, and gives its URL."""
    listener, store = socket.create_server(("127.0.0.1", 0), backlog=256), urlsplit(endpoint)

    def accept() -> None:
        while True:
            client = listener.accept()[0]
            server = socket.create_connection((store.hostname, store.port or 80))
            for ends in (client, server, delay), (server, client, 0):
                threading.Thread(target=relay, args=ends, daemon=True).start()

    # Not a thread: a peer may hold the interpreter's lock while it waits for a reply.
    multiprocessing.get_context("fork").Process(target=accept, daemon=True).start()
    return f"http://127.0.0.1:{listener.getsockname()[1]}"
