"""The examples, as users run them."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]


def report(example, *arguments):
    """The first number on each line that the example prints, with nothing in the disk cache."""
    command = [sys.executable, ROOT / "examples" / example, *arguments]
    printed = subprocess.check_output(command, env=os.environ | {"POLYAD_CACHE_DIR": ""}, text=True)
    return {name: float(number) for name, number in re.findall(r"^(.*?): +([\d.e+-]+)", printed, re.MULTILINE)}


def test_digits():
    found = report("digits.py")
    assert found["traces"] == found["compiles"] == 1
    assert found["gradient error"] < 1e-7
    assert found["held-out accuracy"] > 94


@pytest.mark.long
def test_vowels():
    found = report("vowels.py")
    assert found["batch sizes"] > 50
    assert found["compiles"] == 2
    assert found["held-out accuracy"] > 94


def test_custom_operator():
    assert report("custom_operator.py")["error in the recovered shape"] < 1e-6


def test_newton_pde(tmp_path):
    found = report("newton_pde.py", tmp_path / "pde.png")
    assert found["residual after 5 steps"] < 1e-9
    assert abs(found["peak"] - 0.7971) < 1e-3  # The value for the continuous problem.
    assert (tmp_path / "pde.png").stat().st_size > 10_000


@pytest.mark.long
def test_topology(tmp_path):
    found = report("topology.py", "8", tmp_path / "beam.png")
    assert found["compliance after 100 steps"] < found["compliance after 0 steps"] / 3
    assert abs(found["volume"] - 0.5) < 1e-4 and found["compiles"] == 1
    assert (tmp_path / "beam.png").stat().st_size > 2000


def test_plain_classes():
    found = report("plain_classes.py")
    assert found["held-out accuracy"] > 95
    assert found["compiles"] <= 2


def test_reversible_integrator():
    found = report("reversible_integrator.py")
    assert found["drift after a round trip"] < 1e-9
    assert found["difference from the stored gradient"] < 1e-8
    assert found["error in the recovered stiffness"] < 1e-5


@pytest.mark.long
def test_wave_speed():
    found = report("wave_speed.py", *["--side", "48", "--steps", "5000", "--iterations", "12", "--megabytes", "5"])
    assert found["megabytes used"] < 5.5 and found["megabytes of fields to store"] > 90
    assert found["error in the speed, against the anomaly"] < 0.4


def test_controller():
    assert report("controller.py")["angle from the top"] < 0.01
