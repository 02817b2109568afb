"""Run a library's own tests on polyad, and count those that pass among those that pass on JAX.

    python scripts/library_suites.py optax [word ...]
    python scripts/library_suites.py diffrax --tests ~/diffrax/test --one-in 5

Without --tests, they are those in the installed package. Words choose the files whose names contain them. JAX runs only
the tests that polyad fails, and its results are kept. With --one-in, the sample is fixed by the tests' names.
"""

import argparse
import importlib.metadata
import importlib.util
import json
import os
import signal
import subprocess
import sys
import zlib
from pathlib import Path

import platformdirs

LEAST_SHARE = 0.95


# This file is also the plugin that each run of pytest loads.


def _job():
    return json.loads(os.environ["LIBRARY_SUITE"])


def _note(test, outcome):
    with open(_job()["report"], "a") as report:
        print(json.dumps([test, outcome]), file=report)


def _name(nodeid):
    return nodeid.rpartition(".py::")[2]


def pytest_collection_modifyitems(items):
    job = _job()
    names = {item: _name(item.nodeid) for item in items}
    is_sampled = lambda name: zlib.crc32(name.encode()) % job["one_in"] == 0
    is_wanted = is_sampled if job["only"] is None else job["only"].__contains__
    items[:] = [item for item, name in names.items() if is_wanted(name) and name not in job["done"]]


def pytest_collectreport(report):
    if report.failed:
        _note("", f"failed: {str(report.longrepr).splitlines()[-1]}")


def pytest_runtest_logstart(nodeid):
    _note(_name(nodeid), "failed: it crashed or took too long")
    signal.alarm(_job()["seconds"])


def pytest_runtest_logreport(report):
    if report.when == "call" or not report.passed:
        crash = getattr(report.longrepr, "reprcrash", None)
        _note(_name(report.nodeid), report.outcome + (f": {crash.message[:300]}" if crash else ""))


def outcomes(report):
    """The outcome of each test. It has failed if any part of it has."""
    found = {}
    for name, outcome in map(json.loads, report.read_text().splitlines() if report.exists() else ()):
        if "crashed" in found.get(name, "crashed") or not found[name].startswith("failed"):
            found[name] = outcome
    return found


def run(file, launcher, report, options, only=None):
    """A process for each file, since some change the settings, and a new one after each that dies."""
    report.parent.mkdir(parents=True, exist_ok=True)
    pytest = ["-m", "pytest", "-q", "--tb=short", "-p", "no:cacheprovider", "-p", "no:xdist", "-p", Path(__file__).stem]
    path = os.pathsep.join([str(Path(__file__).resolve().parent), *filter(None, [os.environ.get("PYTHONPATH")])])
    while only is None or set(only) - outcomes(report).keys():
        done = list(outcomes(report))
        job = {"report": str(report), "one_in": options.one_in, "only": only, "done": done, "seconds": options.seconds}
        environment = os.environ | {"LIBRARY_SUITE": json.dumps(job), "PYTHONPATH": path}
        with report.with_suffix(".log").open("a") as log:
            command = [sys.executable, *launcher, *pytest, file]
            status = subprocess.run(command, cwd=report.parent, env=environment, stdout=log, stderr=log).returncode
        if status not in (0, 5) and not outcomes(report):
            return {"": "failed: pytest did not start"}
        if status >= 0 or list(outcomes(report)) == done:
            break
    return outcomes(report)


def compare(file, folder, options):
    """How many tests pass on polyad, and why each other one fails that passes on JAX."""
    ours, theirs = (folder / library / f"{file.parent.name}.{file.stem}.jsonl" for library in ("polyad", "jax"))
    kept = outcomes(ours) if options.failed else {}
    ours.with_suffix(".log").unlink(missing_ok=True)
    ours.parent.mkdir(parents=True, exist_ok=True)
    ours.write_text("".join(json.dumps([name, x]) + "\n" for name, x in kept.items() if x == "passed"))
    found = run(file, ["-m", "polyad", "run"], ours, options)
    failed = {name: why for name, why in found.items() if why.startswith("failed")}
    if not options.without_jax:
        expected = run(file, [], theirs, options, only=None if "" in failed else list(failed))
        passing = [name for name, outcome in expected.items() if outcome == "passed"]
        failed = {name: failed.get(name) or failed[""] for name in passing if name in failed or "" in failed}
    return list(found.values()).count("passed"), failed


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("library")
    parser.add_argument("words", nargs="*")
    parser.add_argument("--tests", type=Path, help="the folder of tests in the library's source")
    parser.add_argument("--one-in", type=int, default=1)
    parser.add_argument("--seconds", type=int, default=300, help="after which a test has failed")
    parser.add_argument("--failed", action="store_true", help="keep the passes of the last run")
    parser.add_argument("--without-jax", action="store_true", help="count every failure")
    parser.add_argument("--reports", type=Path, default=platformdirs.user_cache_path("polyad") / "suites")
    options = parser.parse_intermixed_args()
    tests = (options.tests or Path(importlib.util.find_spec(options.library).origin).parent).resolve()
    folder = options.reports.resolve() / f"{options.library}-{importlib.metadata.version(options.library)}"
    passed = total = 0
    for file in sorted({*tests.rglob("test_*.py"), *tests.rglob("*_test.py")}):
        if not options.words or any(word in str(file.relative_to(tests)) for word in options.words):
            count, failed = compare(file, folder, options)
            passed, total = passed + count, total + count + len(failed)
            print(f"{file.relative_to(tests)!s:50}{count:5} of {count + len(failed)}", flush=True)
            print(*(f"    {name} {why.splitlines()[0][:200]}\n" for name, why in failed.items()), sep="", end="")
    print(f"{passed} of {total} pass on polyad. The logs are in {folder}.")
    sys.exit(not total or passed < LEAST_SHARE * total)


if __name__ == "__main__":
    main()
