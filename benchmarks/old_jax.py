"""An older JAX as a rival. It is faster on small loops, so many users have stayed on it.

It needs an environment of its own, whose Python runs this file. Requests and answers are pickles on the pipes.
"""

import contextlib
import pickle
import subprocess
import sys
import time

import numpy as np
from libraries import jitted, load

VERSION = "0.4.31"


def _send(pipe, message):
    pickle.dump(message, pipe)
    pipe.flush()


class Worker:
    """Holds one call at a time, and times it on its own side of the pipes."""

    def __init__(self, process):
        self.process = process

    def ask(self, *request):
        _send(self.process.stdin, request)
        answer = pickle.load(self.process.stdout)
        if isinstance(answer, Exception):
            raise answer
        return answer

    def prepare(self, module, arguments, static):
        self.ask("prepare", module, arguments, static)
        return self

    def timed(self, count):
        """The seconds per call, and the result if this is the first call."""
        return self.ask("timed", count)


@contextlib.contextmanager
def started(python):
    # With -E, nothing comes in from PYTHONPATH.
    with subprocess.Popen([python, "-E", __file__], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        worker = Worker(process)
        if (found := worker.ask("version")) != VERSION:
            raise SystemExit(f"{python} has JAX {found}, not {VERSION}")
        yield worker


class _Server:
    def __init__(self):
        import jax

        self.jax = jax
        jax.config.update("jax_threefry_partitionable", True)  # The random numbers of later releases.
        for dtype in "float32", "float64":
            jitted("jax", load("measures.programs", "jax").unrelated, [np.ones((300, 300), dtype)])()

    def version(self):
        return self.jax.__version__

    def prepare(self, module, arguments, static):
        self.call, self.first = jitted("jax", load(module, "jax").derivative, arguments, static), True

    def timed(self, count):
        start = time.perf_counter()
        for _ in range(count - 1):
            self.call()
        result = self.call()
        seconds = (time.perf_counter() - start) / count
        first, self.first = self.first, False
        return seconds, self.jax.tree.map(np.asarray, result) if first else None


def _serve():
    server = _Server()
    while sys.stdin.buffer.peek():
        method, *arguments = pickle.load(sys.stdin.buffer)
        try:
            answer = getattr(server, method)(*arguments)
        except Exception as error:
            answer = RuntimeError(f"on JAX {server.version()}, {type(error).__name__}: {error}")
        _send(sys.stdout.buffer, answer)


if __name__ == "__main__":
    _serve()
