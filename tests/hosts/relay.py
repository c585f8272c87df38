"""A stand-in for a network, or for something else on a port, on the loopback interface."""

import socket
import socketserver
import threading
from contextlib import contextmanager, suppress

from .rpc_servers import LOOPBACK


class Listener(socketserver.ThreadingTCPServer):
    daemon_threads = True


@contextmanager
def listen(serve):
    """Gives the HOST:PORT at which `serve` is called with each connection."""
    with Listener((LOOPBACK, 0), lambda client, *_: serve(client)) as listener:
        threading.Thread(target=listener.serve_forever, args=(0.05,), daemon=True).start()
        yield f"{LOOPBACK}:{listener.server_address[1]}"
        listener.shutdown()


def pump(source, target, change):
    target.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    with suppress(OSError):
        while data := source.recv(1 << 16):
            target.sendall(change(data))
    with suppress(OSError):
        target.shutdown(socket.SHUT_WR)


def relay(server, request=bytes, answer=bytes):
    """As `listen`, for a way to a server that passes each piece through a function."""

    def serve(client):
        with socket.create_connection((LOOPBACK, server.port)) as upstream:
            answers = threading.Thread(target=pump, args=(upstream, client, answer), daemon=True)
            answers.start()
            pump(client, upstream, request)
            answers.join()

    return listen(serve)
