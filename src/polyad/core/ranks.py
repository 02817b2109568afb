"""The processes of an MPI job, and all of polyad's contact with mpi4py.

MPI hangs or corrupts memory when ranks disagree about a collective. So each one is preceded by a small one in
which the ranks compare what they are about to do. A rank that is about to exit takes part in that too.
"""

from __future__ import annotations

import atexit
import hashlib
import sys
import threading
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from polyad.core.values import NDArray
from polyad.threads import caller

# Before version 4, MPI counts in 32 bits, so an array travels in pieces of up to this size.
MOST_BYTES = 1 << 30


def _pieces(x: NDArray) -> Iterator[NDArray]:
    """Views that together make a contiguous array."""
    flat, length = x.reshape(-1), MOST_BYTES // x.itemsize
    return (flat[start : start + length] for start in range(0, len(flat), length))


class RanksDisagree(RuntimeError):
    """The ranks of a job did not reach the same collective."""


class World:
    def __init__(self) -> None:
        try:
            from mpi4py import MPI
        except (ImportError, RuntimeError) as error:
            raise ImportError(
                "polyad.distributed needs mpi4py and an MPI library. In polyad's folder, run: pip install '.[mpi]'"
            ) from error
        self._mpi, self._all = MPI, MPI.COMM_WORLD.Dup()
        self.rank, self.size = int(self._all.rank), int(self._all.size)
        self._thread = threading.current_thread()
        if self.size > 1:
            self._usual_hook, sys.excepthook = sys.excepthook, self._abort
            atexit.register(self._leave)

    def _abort(self, *exception: Any) -> None:
        self._usual_hook(*exception)
        print(f"polyad: rank {self.rank} failed with the error above, which ends the job", file=sys.stderr, flush=True)
        sys.stdout.flush()
        self._all.Abort(1)

    def _leave(self) -> None:
        try:
            if not self._mpi.Is_finalized():
                self._compare("exiting")
        except RanksDisagree as error:
            self._abort(type(error), error, None)

    def _agree(self, action: str) -> None:
        if caller() is not self._thread:
            raise RuntimeError(
                f"a pmap across ranks must run on the thread that called distributed.initialize, {self._thread.name}. "
                "Collectives are matched by their order, which threads would not keep."
            )
        self._compare(action)

    def _compare(self, action: str) -> None:
        code = int.from_bytes(hashlib.blake2b(action.encode(), digest_size=7).digest())
        extremes = np.array([code, -code])
        self._all.Allreduce(self._mpi.IN_PLACE, extremes, self._mpi.MAX)
        if extremes[0] != -extremes[1]:
            actions = "".join(f"\n  rank {rank} is {text}" for rank, text in enumerate(self._all.allgather(action)))
            raise RanksDisagree(f"every rank must reach the same collectives, with the same shapes, but{actions}")

    def counts(self, own: int) -> tuple[int, ...]:
        self._agree("starting a pmap, and counting its replicas")
        return tuple(self._all.allgather(own))

    def total(self, x: NDArray, label: str) -> NDArray:
        self._agree(f"summing {x.dtype}{list(x.shape)} for {label}")
        result = np.empty(x.shape, x.dtype)
        for own, sums in zip(_pieces(np.ascontiguousarray(x)), _pieces(result), strict=True):
            self._all.Allreduce(own, sums)
        return result

    def exchange(self, rows: NDArray, sent: Sequence[int], received: Sequence[int], label: str) -> NDArray:
        """Send each rank in turn its number of rows, and give those that arrive, in the order of their senders."""
        self._agree(f"exchanging {rows.dtype}{list(rows.shape[1:])} for {label}")
        result = np.empty((sum(received), *rows.shape[1:]), rows.dtype)
        requests = [
            start(piece.view(np.uint8), rank)
            for start, x, counts in ((self._all.Irecv, result, received), (self._all.Isend, rows, sent))
            for rank, share in enumerate(np.split(np.ascontiguousarray(x), np.cumsum(counts)[:-1]))
            for piece in _pieces(share)
        ]
        self._mpi.Request.Waitall(requests)  # Those between two ranks arrive in order.
        return result


class Job:
    # Set by `distributed.initialize`.
    world: World | None = None


def world() -> World:
    assert Job.world is not None
    return Job.world
