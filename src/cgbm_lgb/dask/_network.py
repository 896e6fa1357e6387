"""LightGBM's own connections between the workers: choosing their ports, and breaking them off."""

import os
import random
import socket
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import lightgbm as lgb
import numpy as np

from cgbm_lgb._utils import workers
from cgbm_lgb.dask._allreduce import BrokenError

#: A worker takes a free port among so many. A used one stays blocked for about a minute.
PORTS = 100


@contextmanager
def network(machines: Sequence[str], port: int, rank: int) -> Iterator[None]:
    """Connect this thread to the other workers, for all the boosters that it makes."""
    quiet = {"verbosity": -1, "feature_pre_filter": False, "num_threads": 1}
    owner = lgb.Booster(quiet, lgb.Dataset(np.arange(10.0).reshape(-1, 1), params=quiet))
    # Without its rank, LightGBM looks for this worker among the addresses of the network
    # interfaces. Those lack an address behind NAT, and on Windows even 127.0.0.1.
    owner.set_network([f"rank={rank}", *machines], port, num_machines=len(machines))
    try:
        yield
    finally:
        owner.free_network()


class Link:
    """One worker's connections. With ``first_port=0``, the operating system picks a port."""

    def __init__(self, first_port: int) -> None:
        self._first_port = first_port
        self._addresses: list[tuple[str, int]] = []
        self._rank = 0

    @contextmanager
    def opened(self, host: str, rank: int) -> Iterator[None]:
        with socket.socket() as reserved:
            addresses = workers.allreduce_sum(
                [(socket.gethostbyname(host), self._reserve(reserved))]
            )
        self._addresses, self._rank = addresses, rank
        with network([f"{ip}:{port}" for ip, port in addresses], addresses[rank][1], rank):
            try:
                yield
            except lgb.basic.LightGBMError as error:
                if "Socket" not in str(error):
                    raise
                raise BrokenError(f"LightGBM lost its connection: {error}") from error
            finally:
                self._addresses = []

    def sever(self) -> None:
        """Make LightGBM stop waiting for the other workers. It has no function for that.

        It reads a closed connection as an empty message, and retries for ever. But it raises an
        error if the file descriptor is not a socket, so we put a file in each socket's place.
        """
        import psutil

        if not (addresses := self._addresses):
            return
        port = addresses[self._rank][1]
        for own in psutil.Process().net_connections("tcp4"):
            with suppress(OSError):
                if own.status == psutil.CONN_LISTEN and own.laddr.port == port:
                    self._connect_as_missing_peers(port)
                elif own.laddr.port == port or own.raddr in addresses:
                    _replace_by_a_file(own.fd)

    def _connect_as_missing_peers(self, port: int) -> None:
        """LightGBM waits for each lower rank to connect. An error there would abort the process."""
        for _ in range(self._rank):
            with socket.create_connection(("127.0.0.1", port), timeout=1) as own:
                own.sendall(bytes(4))

    def _reserve(self, reserved: socket.socket) -> int:
        first = self._first_port
        # In a random order, or two fits that start together would race for the same port.
        for port in random.Random().sample(range(first, first + PORTS), PORTS) if first else [0]:
            with suppress(OSError):
                reserved.bind(("", port))
                return reserved.getsockname()[1]
        raise OSError(f"None of the {PORTS} ports from local_listen_port={first} on is free.")


def _replace_by_a_file(descriptor: int) -> None:
    with socket.socket(fileno=os.dup(descriptor)) as waiting, Path(os.devnull).open() as nothing:
        os.dup2(nothing.fileno(), descriptor)
        waiting.shutdown(socket.SHUT_RDWR)
