"""A program that passes bytes between a client and a server, until one leaves or none come.

Its arguments: a listening socket's descriptor, the server's host and port, and the seconds of
silence to bear. It imports nothing of ours, so that it starts at once.
"""

import selectors
import socket
import sys

SILENT = 3  # the exit status
BEATS = 30
_CHUNK_BYTES = 1 << 16


def _pass_on(client: socket.socket, server: socket.socket, patience: float) -> int:
    with selectors.DefaultSelector() as selector:
        for source, target in ((client, server), (server, client)):
            source.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
            selector.register(source, selectors.EVENT_READ, (source, target))
        quiet = 0  # in beats, not by the clock: the server is not to blame if this machine slept
        while (quiet := quiet + 1) <= BEATS:
            for key, _ in selector.select(patience / BEATS):
                source, target = key.data
                if not (data := source.recv(_CHUNK_BYTES)):
                    return 0
                target.sendall(data)
                quiet = 0
    return SILENT


def _main(descriptor: str, host: str, port: str, seconds: str) -> int:
    try:
        with socket.socket(fileno=int(descriptor)) as door:
            door.settimeout(float(seconds))
            client, _ = door.accept()
        server = socket.create_connection((host, int(port)), float(seconds))
        return _pass_on(client, server, float(seconds))
    except OSError as error:
        return SILENT if isinstance(error, TimeoutError) else 1


if __name__ == "__main__":
    sys.exit(_main(*sys.argv[1:]))
