"""Check random programs, index expressions, specs and sequences of calls, and print each kind of failure, shrunk.

    python scripts/fuzz.py --seconds 300
    python scripts/fuzz.py --seed 1234 --count 1 --checks symbolic

Programs run in a worker process, so that a crash or a hang is reported like any other failure. There, buffers
and arguments lie between guard pages.
"""

import argparse
import collections
import faulthandler
import functools
import importlib.metadata
import itertools
import multiprocessing
import os
import random
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from pathlib import Path

sys.path.extend(str(Path(__file__).resolve().parents[1] / "tests" / name) for name in ("", "support", "te"))

import test_te_random
from random_programs import fences
from random_programs.oracles import CHECKS, OracleFailed, program_for
from random_programs.sequences import check_sequence
from random_programs.shrink import Failure, attempt, shrink
from random_programs.specs import check_spec
from random_programs.tunings import tuned

import polyad as pa
from polyad.compiler import pipeline


def notation(seed):
    with tuned(writer := test_te_random.Writer(seed)):
        try:
            test_te_random.check(seed)
        except Exception as error:
            error.add_note(writer.source())
            raise


def specs(seed):
    for k in range(200):
        check_spec(200 * seed + k)


# These take a seed, and what fails is short enough, or is shrunk by the check itself.
BY_SEED = {"notation": notation, "specs": specs, "sequences": check_sequence}


def run_in_worker(check, program, patience):
    pa.config.update("traceback_filtering", "off")
    pipeline.checking = True
    faulthandler.enable()
    faulthandler.dump_traceback_later(patience, exit=True)
    try:
        return attempt((CHECKS | BY_SEED)[check], program)
    finally:
        faulthandler.cancel_dump_traceback_later()


class Worker:
    """A process that runs checks, and is replaced when it dies."""

    def __init__(self, patience, at_end):
        self.pool, self.patience, self.at_end = None, patience, at_end

    def run(self, check, program):
        self.pool = self.pool or ProcessPoolExecutor(
            1, multiprocessing.get_context("spawn"), fences.install, [self.at_end]
        )
        try:
            return self.pool.submit(run_in_worker, check, program, self.patience).result()
        except BrokenProcessPool:
            self.pool = None
            return Failure("crash", f"The process crashed, or took more than {self.patience} s.\n")


def parse_options():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--seconds", type=float, default=60, help="start no program after this long")
    parser.add_argument("--seed", type=int, default=random.randrange(10**9), help="the first seed")
    parser.add_argument("--count", type=int, help="stop after this many seeds")
    parser.add_argument("--checks", nargs="+", choices=[*CHECKS, *BY_SEED], default=[*CHECKS, *BY_SEED])
    parser.add_argument("--shrink", type=float, default=30, help="seconds to spend on shrinking each failure")
    parser.add_argument("--reports", type=int, default=3, help="failures of one kind to shrink and print")
    parser.add_argument("--patience", type=float, default=120, help="seconds after which a check has hung")
    return parser.parse_args()


def fuzz(options):
    workers = {at_end: Worker(options.patience, at_end) for at_end in (True, False)}
    failures, checked = collections.defaultdict(list), 0
    deadline = time.monotonic() + options.seconds
    for seed in itertools.islice(itertools.count(options.seed), options.count):
        if time.monotonic() > deadline:
            break
        checked, worker = checked + 1, workers[seed % 5 != 0]
        for check in options.checks:
            program = seed if check in BY_SEED else program_for(check, seed)
            if (failure := worker.run(check, program)) and failure.kind.startswith(OracleFailed.__name__):
                print(f"JAX could not run seed {seed}", flush=True)
            elif failure:
                failures[failure.kind].append(f"{seed} ({check})")
                if len(failures[failure.kind]) <= options.reports:
                    if check in CHECKS:
                        run = functools.partial(worker.run, check)
                        program, failure = shrink(program, failure, run, options.shrink)
                    print(f"\n=== {check}: {failure.kind}\n{program}\n\n{failure.details}", flush=True)
                break
    print(f"{checked} seeds from {options.seed}: {sum(map(len, failures.values()))} failed")
    for kind, seeds in failures.items():
        print(f"  {kind}: {', '.join(seeds)}")
    return not failures


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as cache:
        os.environ.update(POLYAD_CACHE_DIR=cache, JAX_ENABLE_X64="1", JAX_PLATFORMS="cpu")
        if any(found.version.startswith("0.10.") for found in importlib.metadata.distributions(name="jaxlib")):
            os.environ.setdefault("XLA_FLAGS", "--xla_cpu_use_fusion_emitters=false")  # Later ones abort on this flag.
        sys.exit(0 if fuzz(parse_options()) else 1)
