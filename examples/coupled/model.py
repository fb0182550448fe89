#!/usr/bin/env python3
"""One half of a column through which heat spreads: `model.py TEMPERATURE PORT OUTPUT`.

At every step the two halves swap the temperatures where they touch, so neither can run alone.
"""

import os
import socket
import sys
import time
from pathlib import Path

LAYERS = 20
STEPS = 200
DIFFUSION = 0.25
# ecost starts both at once, but either may be the first to get here.
PATIENCE = 60


def meet(port: int) -> socket.socket:
    """Connects the two tasks. The first of them listens."""
    address = (os.environ["ECOST_PEER_HOSTS"].split(",")[0], port)
    if os.environ["ECOST_PEER_INDEX"] == "0":
        with socket.create_server(address) as server:
            server.settimeout(PATIENCE)
            return server.accept()[0]
    deadline = time.monotonic() + PATIENCE
    while True:
        try:
            return socket.create_connection(address)
        except ConnectionRefusedError:
            if time.monotonic() > deadline:
                raise
            time.sleep(0.05)


def main() -> None:
    """Writes the mean temperature of this half after the last step."""
    temperature, port, output = sys.argv[1:]
    layers = [float(temperature)] * LAYERS
    with meet(int(port)) as peer, peer.makefile() as link:
        peer.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        for _ in range(STEPS):
            peer.sendall(f"{layers[0]}\n".encode())
            around = [float(link.readline()), *layers, layers[-1]]
            layers = [
                own + DIFFUSION * (around[index] - 2 * own + around[index + 2])
                for index, own in enumerate(layers)
            ]
    Path(output).write_text(f"{sum(layers) / LAYERS:.2f}\n")


if __name__ == "__main__":
    main()
