"""Measure the worst errors of functions and their derivatives against mpmath, for docs/accuracy.md.

python scripts/accuracy.py                     # scalar functions, linear algebra and distributions
python scripts/accuracy.py --only linalg       # one table; vector-maths is the compiled library alone
python scripts/accuracy.py --points --seed 3 pow igamma    # also say where the worst errors are
"""

import argparse
import sys
from pathlib import Path

import numpy as np
from mpmath import mp

sys.path.extend(str(Path(__file__).resolve().parents[1] / "tests" / name) for name in ("support", "backends/cpu"))

import distribution_sweep
import linalg_sweep
import test_vector_maths as vector_maths
from scalar_sweep import ROWS, forward, reverse, sweep

DTYPES = (np.float64, np.float32)
# Errors above this many ulp are shown with their conditioned form.
LARGE = 20
# The exact values of these cost the most, so they get a quarter of the points.
SLOW = ("igamma", "bessel", "polygamma", "zeta", "betainc")


def shown(error):
    return (
        f"{error:.1f}"
        if error < 10
        else f"{error:.0f}"
        if error < 1e4
        else f"{error:.0e}".replace("+0", "").replace("+", "")
    )


def print_row(*cells):
    print("|", " | ".join(cells), "|", flush=True)


def print_header(*cells):
    print_row(*cells)
    print_row("---", *["---:"] * (len(cells) - 1))


def functions_and_derivatives(options):
    print_header("Function", *(f"{dtype.__name__} {order}" for dtype in DTYPES for order in ("f", "f'", "f''")))
    for name in options.names or ROWS:
        count, cells = options.count // (4 if name.startswith(SLOW) else 1), []
        for dtype in DTYPES:
            for plain, conditioned in zip(
                *sweep(name, dtype, count, (reverse, forward), options.seed, options.normal), strict=True
            ):
                cell = shown(plain.error) + (f" ({shown(conditioned.error)})" if plain.error > LARGE else "")
                cells.append(f"{cell} at {plain.point} ({conditioned.point})" if options.points else cell)
        print_row(f"`{name}`", *cells)


def compiled_library(options):
    print_header("Function", *(dtype.__name__ for dtype in DTYPES))
    for name in options.names or vector_maths.OWN:
        with np.errstate(all="ignore"), mp.workprec(100):
            errors = [vector_maths.worst_error(name, dtype, options.count // 4)[0] for dtype in DTYPES]
        print_row(f"`{name}`", *map(shown, errors))


TABLES = {
    "scalars": functions_and_derivatives,
    "linalg": lambda options: print(linalg_sweep.table(options.seed)),
    "distributions": lambda options: print(distribution_sweep.table(seed=options.seed)),
    "vector-maths": compiled_library,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", help="the scalar functions to measure; all by default")
    parser.add_argument("--count", type=int, default=2000, help="points per function and dtype")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--normal", action="store_true", help="leave out values that overflow or are subnormal")
    parser.add_argument("--points", action="store_true", help="show the operands of each worst error")
    parser.add_argument("--only", choices=TABLES, help="the table to make")
    options = parser.parse_args()
    known = vector_maths.OWN if options.only == "vector-maths" else ROWS
    if unknown := [name for name in options.names if name not in known]:
        parser.error(f"there is no row for {', '.join(unknown)}; there are {', '.join(known)}")
    for table in [options.only] if options.only else ["scalars"] if options.names else list(TABLES)[:-1]:
        TABLES[table](options)
        print()


if __name__ == "__main__":
    main()
