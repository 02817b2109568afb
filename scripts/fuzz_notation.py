"""Check further random index expressions for a while, with their Jacobians and patterns, and print each failure.

python scripts/fuzz_notation.py --seconds 300
python scripts/fuzz_notation.py --seed 1234 --count 1
"""

import argparse
import faulthandler
import itertools
import os
import random
import sys
import tempfile
import time
import traceback
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))

from random_programs.tunings import tuned
from test_te_random import Writer, check


def parse_options():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--seconds", type=float, default=60, help="start no expression after this long")
    parser.add_argument("--seed", type=int, default=random.randrange(10**9), help="the first seed")
    parser.add_argument("--count", type=int, help="stop after this many seeds")
    return parser.parse_args()


def fuzz(options):
    deadline, failed, checked = time.monotonic() + options.seconds, [], 0
    print(f"from seed {options.seed}", flush=True)  # A crash leaves no summary.
    for seed in itertools.islice(itertools.count(options.seed), options.count):
        if time.monotonic() > deadline:
            break
        checked += 1
        try:
            with tuned(writer := Writer(seed)):
                check(seed)
        except Exception:
            failed.append(seed)
            print(f"\n=== {seed}\n{writer.source()}\n\n{traceback.format_exc()}", flush=True)
    print(f"{checked} seeds from {options.seed}: {len(failed)} failed", *failed)
    return not failed


if __name__ == "__main__":
    faulthandler.enable()
    with tempfile.TemporaryDirectory() as cache:
        os.environ["POLYAD_CACHE_DIR"] = cache
        sys.exit(0 if fuzz(parse_options()) else 1)
