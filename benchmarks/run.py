"""Measure polyad against JAX, PyTorch and C in one run, and print each ratio beside its target."""

import argparse
import contextlib
import importlib.metadata
import importlib.util
import json
import os
import platform
import re
import shutil
import sys
import tempfile
import traceback
from pathlib import Path

import in_c
import old_jax
import table
from catalogue import GROUPS, WORKLOADS
from measures import MEASURES
from processes import can_measure_memory
from timing import warm_up

import polyad

PARTS = "jax", "old-jax", "torch", "c", "memory"


def _names(known):
    def parse(text):
        names = [name for name in text.split(",") if name]
        if unknown := [name for name in names if name not in known]:
            raise argparse.ArgumentTypeError(f"{', '.join(unknown)} is not among {', '.join(known)}")
        return names

    return parse


def _options():
    known = [*WORKLOADS, *MEASURES, *GROUPS, "workloads", "measures"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="fewer rounds, and no peak memory")
    parser.add_argument("--only", type=_names(known), metavar="NAME,...", help=f"of {', '.join(known)}")
    parser.add_argument(
        "--without",
        type=_names(PARTS),
        metavar="PART,...",
        help=f"columns of the table to leave out, of {', '.join(PARTS)}; with --only, the default is torch,memory",
    )
    parser.add_argument(
        "--old-jax",
        default=os.environ.get("OLD_JAX_PYTHON"),
        metavar="PYTHON",
        help=f"a Python that has JAX {old_jax.VERSION}, by default $OLD_JAX_PYTHON; without one, it is left out",
    )
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write the figures there")
    options = parser.parse_args()
    if options.without is None:
        options.without = ["torch", "memory"] if options.only else ["memory"] if options.quick else []
    options.only = options.only or ["workloads", "measures"]
    return options


def _machine(parts):
    description = Path("/proc/cpuinfo")
    model = description.exists() and re.search(r"model name\s*: (.*)", description.read_text())
    packages = ["numpy", *(name for name in ("jax", "torch") if name in parts)]
    return {
        "processor": model[1] if model else platform.machine(),
        "cores": os.cpu_count(),
        "python": platform.python_version(),
        "polyad": polyad.__version__,
        **{name: importlib.metadata.version(name) for name in packages},
        **({"old-jax": old_jax.VERSION} if "old-jax" in parts else {}),
    }


class Report:
    """Prints figures as they come. A failure is shown and counted, and the run goes on."""

    def __init__(self):
        self.rows, self.results, self.failures = {}, [], []

    def attempt(self, name, work, *arguments):
        try:
            work(name, *arguments)
        except Exception:
            self.failures.append(name)
            print(f"{name} FAILED\n{traceback.format_exc()}", flush=True)

    def add_row(self, name, *settings):
        self.rows[name] = table.measure(name, *settings)
        print(table.show(name, self.rows[name]), flush=True)

    def add_results(self, section, results):
        for result in results:
            self.results.append({"section": section, **result._asdict(), "met": result.met})
            print(result, flush=True)


def _run_table(report, groups, parts, old_python, rounds):
    """Whole models take longer, so they get half the rounds, and their memory is not measured."""
    weighed = ["polyad", "jax", "torch"] if "memory" in parts else []
    settings = {"kernels": (weighed, rounds), "models": ([], max(rounds // 2, 3))}
    with old_jax.started(old_python) if "old-jax" in parts else contextlib.nullcontext() as worker:
        for group, names in groups.items():
            print(f"\n{table.heading(group)}")
            for name in names:
                report.attempt(name, report.add_row, parts, worker, *settings[group])
    print()
    report.add_results("workloads", table.summary(report.rows))
    for name in in_c.VERSIONS:
        if "c" in parts and name in report.rows:
            report.attempt("c", report.add_results, table.against_c(name, rounds))


def run(options):
    available = {
        "old-jax": options.old_jax and shutil.which(options.old_jax),
        "torch": importlib.util.find_spec("torch"),
        "memory": can_measure_memory(),
    }
    parts = [part for part in PARTS if part not in options.without and available.get(part, True)]
    rounds = 3 if options.quick else 10
    groups = {
        group: chosen
        for group, names in GROUPS.items()
        if (chosen := [name for name in names if {name, group, "workloads"} & {*options.only}])
    }
    measures = [name for name in MEASURES if {name, "measures"} & {*options.only}]

    machine, report = _machine(parts), Report()
    print(", ".join(f"{name}: {value}" for name, value in machine.items()))
    warm_up("polyad")
    if "jax" in parts or measures:
        warm_up("jax")
    if groups:
        _run_table(report, groups, parts, options.old_jax, rounds)
    if measures:
        print()
        for name in measures:
            report.attempt(name, report.add_results, MEASURES[name](rounds))

    verdicts = [result["met"] for result in report.results]
    print(f"\n{verdicts.count(True)} targets met, {verdicts.count(False)} missed")
    if options.json:
        figures = {"machine": machine, "workloads": report.rows, "results": report.results}
        options.json.write_text(json.dumps(figures | {"failures": report.failures}, indent=1) + "\n")
    return f"failed: {', '.join(report.failures)}" if report.failures else None


if __name__ == "__main__":
    # First calls must compile, so the disk cache starts empty, and gets only what warming up puts there.
    with tempfile.TemporaryDirectory() as cache:
        os.environ["POLYAD_CACHE_DIR"] = cache
        sys.exit(run(_options()))
