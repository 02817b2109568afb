"""Programs for JAX, each in a process of its own, since `install` changes the whole process."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import polyad as pa

PROGRAMS = Path(__file__).parent / "jax_programs"


def python(*arguments, check=True, cwd=None, **variables):
    environment = {name: value for name, value in os.environ.items() if not name.startswith("JAX_")} | variables
    done = subprocess.run([sys.executable, *arguments], env=environment, cwd=cwd, capture_output=True, text=True)
    assert not (check and done.returncode), done.stdout + done.stderr
    return done


def run(*arguments, **options):
    return python("-m", "polyad", "run", *arguments, **options)


def test_a_program_gives_what_it_does_on_jax():
    ours, theirs = (json.loads(launch(PROGRAMS / "habits.py").stdout) for launch in (run, python))
    assert ours == theirs


@pytest.mark.long
def test_the_example_libraries_give_what_those_of_jax_do():
    ours, theirs = (json.loads(launch(PROGRAMS / "example_libraries.py").stdout) for launch in (run, python))
    for name, arrays in theirs.items():
        for found, expected in zip(ours[name], arrays, strict=True):
            np.testing.assert_allclose(found, expected, rtol=1e-5, atol=1e-5, err_msg=name)


@pytest.mark.sampled(2, seed="name")
@pytest.mark.parametrize("name", ["debugging", "inference", "modules", "networks", "refusals"])
def test_program(name):
    run(PROGRAMS / f"{name}.py")


@pytest.mark.long
@pytest.mark.parametrize("name", ["equations", "roots", "sample", "solve"])
def test_a_library_of_solvers(name):
    run(PROGRAMS / f"{name}.py")


@pytest.mark.long
def test_a_slice_of_the_tests_of_optax(tmp_path):
    modules = ["_src.update", "_src.float64", "schedules._inject", "tree_utils._random"]
    named = [f"optax.{module}_test" for module in modules]
    assert " passed" in run("-m", "pytest", "-q", "--pyargs", *named, cwd=tmp_path).stdout


def test_run_acts_as_python_does(tmp_path):
    (tmp_path / "neighbour.py").write_text("import jax.numpy as jnp")
    (tmp_path / "program.py").write_text(
        "import sys, neighbour\nprint(__name__, sys.argv[1:], neighbour.jnp.ones(1).dtype)\nsys.exit(3)"
    )
    for where, cwd, wide in ([tmp_path / "program.py"], None, "0"), (["-m", "program"], tmp_path, "1"):
        done = run(*where, "-m", "--help", check=False, cwd=cwd, JAX_ENABLE_X64=wide)
        assert (done.returncode, done.stdout) == (3, f"__main__ ['-m', '--help'] float{64 if wide == '1' else 32}\n")
    assert "there is no file" in run("absent.py", check=False).stderr


def test_workers_and_subprocesses_get_polyad_too(tmp_path):
    (tmp_path / "sitecustomize.py").write_text("import builtins\nbuiltins.customised = True")
    run(PROGRAMS / "workers.py", PYTHONPATH=os.pathsep.join([str(tmp_path), *sys.path]))


def test_install_refuses_to_mix_with_jax():
    import jax  # noqa: F401

    from polyad import compat

    with pytest.raises(RuntimeError, match="imported already"):
        compat.install()


def test_info_and_cache_clear(tmp_path, monkeypatch, capsys):
    from polyad.__main__ import main

    monkeypatch.setenv("POLYAD_CACHE_DIR", str(tmp_path))
    (tmp_path / "entry.code").touch()
    (tmp_path / "notes.txt").touch()
    main(["info"])
    shown = capsys.readouterr().out
    assert f"{tmp_path} (1 entries" in shown and shown.split()[:2] == ["polyad", pa.__version__]
    main(["cache", "clear"])
    assert os.listdir(tmp_path) == ["notes.txt"]


@pytest.mark.sampled(3, seed="name")
@pytest.mark.parametrize("name", ["assertions", "checkpoints", "plain_parameters"])
def test_chex_pickles_and_objects_in_optax(name):
    run(PROGRAMS / f"{name}.py")
