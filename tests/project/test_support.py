"""What the other tests rely on: a sample that drops no value, and comparisons that check small results."""

import collections
import itertools
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from array_checks import assert_same
from covering import covering_sample
from sampling import assert_near
from timing import check_agreement


def grid(*counts):
    return {str(row): row for row in itertools.product(*map(range, counts))}


@pytest.mark.parametrize("one_in", [1, 2, 3, 1000])
@pytest.mark.parametrize("counts", [(7,), (2, 2), (12, 3), (3, 12), (6, 6, 2), (40, 1, 5)], ids=str)
def test_a_sample_has_every_value_and_little_more_than_was_asked(counts, one_in):
    rows = grid(*counts)
    chosen = [rows[name] for name in covering_sample(rows, one_in)]
    assert [len(set(column)) for column in zip(*chosen, strict=True)] == list(counts)
    assert len(rows) / one_in <= len(chosen) <= max(-(-len(rows) // one_in), max(counts))


def test_a_value_that_occurs_once_is_kept():
    assert "rare" in covering_sample(grid(9, 9) | {"rare": (0, 9)}, 1000)


def test_a_sample_is_spread_over_the_values():
    rows = grid(200, 6)
    counts = collections.Counter(rows[name][1] for name in covering_sample(rows, 6))
    assert min(counts.values()) > 200 / 6 / 2


def test_a_sample_does_not_depend_on_the_order():
    rows = grid(9, 4)
    assert covering_sample(rows, 3) == covering_sample(dict(reversed(rows.items())), 3)


MARKED = """
import pytest

@pytest.mark.sampled(4)
@pytest.mark.parametrize("shape", [[1], [2]], ids=["short", "long"])
@pytest.mark.parametrize("name", "abcd")
def test_pairs(name, shape): ...

@pytest.mark.sampled(4)
@pytest.mark.parametrize("name", "abcd")
def test_alone(name): ...

@pytest.mark.sampled(4, seed="draw")
@pytest.mark.parametrize("draw", range(8))
@pytest.mark.parametrize("name", "ab")
def test_seeds(name, draw): ...
"""


def test_the_mark_thins_only_combinations_and_seeds_and_alike_in_every_process(tmp_path):
    (tmp_path / "test_marked.py").write_text(MARKED)
    tests = Path(__file__).parents[1]
    path = os.pathsep.join([str(tests), str(tests / "support"), *sys.path])

    def collected(hash_seed, *options):
        command = [sys.executable, "-m", "pytest", "-p", "conftest", "--collect-only", "-q", *options]
        environment = os.environ | {"PYTHONPATH": path, "PYTHONHASHSEED": hash_seed}
        run = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True, check=True)
        found = collections.defaultdict(list)
        for test, values in re.findall(r"^test_marked.py::test_(\w+)\[(.*)\]$", run.stdout, re.MULTILINE):
            found[test].append(values.split("-"))
        return found

    found = collected("1")
    assert found == collected("2")
    assert [name for name, _ in found["pairs"]] == [name for (name,) in found["alone"]] == list("abcd")
    assert {shape for _, shape in found["pairs"]} == {"short", "long"}
    assert len(found["seeds"]) == 4 and {name for name, _ in found["seeds"]} == set("ab")
    assert list(map(len, collected("1", "--full").values())) == [8, 4, 16]


COMPARISONS = {
    "assert_same": lambda found, expected: assert_same(found, expected, tolerance=1e-7),
    "assert_near": lambda found, expected: assert_near(found, expected, of_largest=1e-7),
    "check_agreement": lambda found, expected: check_agreement("", {"first": expected, "second": found}),
}


@pytest.mark.parametrize("size", [1e-200, 1e-9, 1, 1e9])
@pytest.mark.parametrize("name", COMPARISONS)
def test_a_result_of_any_size_fails_if_it_is_one_percent_wrong(name, size):
    expected = size * np.array([1.0, -0.5, 0.0])
    COMPARISONS[name](expected + size * 1e-12, expected)
    with pytest.raises(AssertionError):
        COMPARISONS[name](expected * 1.01, expected)


def test_only_the_result_that_cancels_is_judged_by_its_terms():
    found, expected = [np.float64(0.1 + 0.2 - 0.3), np.float64(1e-17)], [np.float64(0)] * 2
    assert_same(found[0], expected[0], terms=0.3)
    with pytest.raises(AssertionError, match="result 1"):
        assert_same(found, expected, terms=[0.3, 0])
