"""Real MPI ranks, on this host unless `MPIEXEC` is a command that starts them elsewhere."""

import os
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


def run(ranks, *command):
    mpiexec = shlex.split(os.environ.get("MPIEXEC", "")) or [Path(sys.executable).with_name("mpiexec")]
    launcher = [*mpiexec, "-n", str(ranks), sys.executable]
    environment = os.environ | {"POLYAD_NUM_THREADS": "1"}
    return subprocess.run([*launcher, *command], capture_output=True, text=True, timeout=300, cwd=ROOT, env=environment)


@pytest.mark.sampled(2, seed="ranks")
@pytest.mark.parametrize("ranks", [2, 3])
def test_ranks_agree_with_one_process(ranks):
    job = run(ranks, "tests/api/rank_programs/compare.py")
    assert job.returncode == 0, job.stderr
    assert job.stdout.count(f"of {ranks} agrees") == ranks


def test_arrays_pass_through_an_mpi_that_cannot_count_them():
    job = run(2, "tests/api/rank_programs/small_counts.py")
    assert (job.returncode, job.stdout.count("agrees")) == (0, 2), job.stderr


@pytest.mark.long
def test_the_example_trains_alike_on_one_rank_and_two():
    one, two = (run(ranks, "examples/data_parallel.py").stdout.splitlines() for ranks in (1, 2))
    assert (one[0], two[0]) == ("ranks: 1", "ranks: 2") and one[1:] == two[1:]
    assert float(two[-1].split()[-1].rstrip("%")) > 94


@pytest.mark.parametrize(
    ("wrong", "messages"),
    [
        ("exception", ["ValueError: bad data", "rank 1 failed"]),
        ("index", ["IndexError", "rank 1 failed"]),
        ("death", ["BAD TERMINATION"]),
        ("exit", ["rank 0 is starting a pmap", "rank 1 is exiting"]),
        ("thread", ["must run on the thread that called", "rank 1 failed"]),
        ("shape", ["rank 0 is summing float64[3] for psum on line", "rank 1 is summing float64[4]"]),
    ],
)
def test_a_fault_on_one_rank_ends_the_job(wrong, messages):
    job = run(2, "tests/api/rank_programs/fail.py", wrong)
    output = job.stdout + job.stderr
    assert job.returncode != 0 and "finished" not in job.stdout
    assert all(message in output for message in messages), output
