"""Print the code that is generated for every workload and every law, to show that a refactor leaves it the same.

    python scripts/generated_code.py > before.txt
    python scripts/generated_code.py | diff before.txt -

Each law is run on each case in its main dtype, as far as the first program that it compiles.
"""

import argparse
import sys
from pathlib import Path
from unittest import mock

sys.path.extend(str(Path(__file__).resolve().parents[1] / name) for name in ("tests", "tests/support", "benchmarks"))

from catalogue import WORKLOADS
from laws import CASES, laws
from laws.case import Subject
from laws.test_laws import LAWS

import polyad as pa


class Compiling(BaseException):
    """Holds what a law was about to run."""


def stop_at_jit(function, shapes=None, backend=None):
    def stop(*arrays):
        raise Compiling(pa.jit(function, shapes=shapes).lower(*arrays))

    return stop


def lowered_workload(workload):
    source = workload.source("polyad")
    return pa.jit(source.derivative, static_argnums=workload.static()).lower(*workload.inputs())


def lowered_law(law, subject):
    if law.derivative and not laws.differentiable(subject):
        return None
    try:
        with mock.patch.object(laws, "jit", stop_at_jit):
            law.check(subject)
    except Compiling as stopped:
        return stopped.args[0]


def programs(wanted):
    for name, workload in WORKLOADS.items():
        if wanted in (title := f"workload {name}"):
            yield title, lowered_workload(workload)
    for case in CASES:
        for law in LAWS:
            dtypes = [dtype for dtype in case.dtypes if dtype in law.dtypes]
            if dtypes and wanted in (title := f"law {case.name} {law.check.__name__}"):
                yield title, lowered_law(law, Subject(case, dtypes[0]))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--form", default="llvm", help="as for `as_text`")
    parser.add_argument("--only", default="", help="text that a title must have, such as 'workload gmm'")
    options = parser.parse_args()
    for title, lowered in programs(options.only):
        if lowered is not None:
            print(f"==== {title}")
            print(lowered.as_text(options.form))


if __name__ == "__main__":
    main()
