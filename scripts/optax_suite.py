"""Run the tests that optax ships, on JAX and on polyad, and count those that pass on both.

    python scripts/optax_suite.py [word ...]

Words choose the test modules whose names contain them. JAX's results are kept, so it runs only once.
"""

import argparse
import importlib.metadata
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import platformdirs

LEAST_SHARE = 0.95


def test_modules(words):
    files = [file for file in importlib.metadata.files("optax") if file.name.endswith("_test.py")]
    names = sorted(".".join(file.with_suffix("").parts) for file in files)
    return [name for name in names if not words or any(word in name for word in words)]


def run(module, launcher, report):
    """A process for each module, since some change the settings. If it dies, none of its tests has passed."""
    report.parent.mkdir(parents=True, exist_ok=True)
    report.unlink(missing_ok=True)
    options = ["-q", "--tb=short", "-p", "no:cacheprovider", "-p", "no:xdist", f"--junitxml={report}"]
    with report.with_suffix(".log").open("w") as log:
        command = [sys.executable, *launcher, "-m", "pytest", *options, "--pyargs", module]
        subprocess.run(command, cwd=report.parent, stdout=log, stderr=log, check=False)


def passed(report):
    """The tests of which no part failed or was skipped."""
    every, spoiled = set(), set()
    for case in ElementTree.parse(report).iter("testcase") if report.exists() else ():
        name = f"{case.get('classname').rpartition('.')[2]}.{case.get('name')}"
        every.add(name)
        if any(child.tag in ("failure", "error", "skipped") for child in case):
            spoiled.add(name)
    return every - spoiled


def main():
    versions = "-".join(f"{name}-{importlib.metadata.version(name)}" for name in ("optax", "jax"))
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*")
    parser.add_argument("--reports", type=Path, default=platformdirs.user_cache_path("polyad") / versions)
    options = parser.parse_args()
    total = both = 0
    for module in test_modules(options.words):
        theirs, ours = (options.reports.resolve() / library / f"{module}.xml" for library in ("jax", "polyad"))
        if not theirs.exists():
            run(module, [], theirs)
        run(module, ["-m", "polyad", "run"], ours)
        expected = passed(theirs)
        found = expected & passed(ours)
        total, both = total + len(expected), both + len(found)
        print(f"{module:50}{len(found):5} of {len(expected)}", flush=True)
    print(f"{both} of the {total} tests that pass on JAX pass on polyad. The logs are in {options.reports}.")
    sys.exit(not total or both < LEAST_SHARE * total)


if __name__ == "__main__":
    main()
