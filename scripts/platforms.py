"""Run a slice of the tests on other Pythons, dependencies, processors and systems.

    python scripts/platforms.py                  # all of them, from x86-64 Linux
    python scripts/platforms.py 3.14t windows    # some
    python scripts/platforms.py here             # in this Python, on any system, with polyad installed

Each gets an environment from conda-forge and PyPI, which is kept, and polyad as pip installs it. That takes micromamba.
`aarch64` also takes qemu-user-static, `windows` takes Wine and MinGW, and `network` takes iproute2 and root. What
follows `--` goes to pytest.
"""

import argparse
import contextlib
import importlib.metadata
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
import tomllib
import zlib
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
NEWEST = PROJECT["dependencies"]
OLDEST = [requirement.split(",")[0].replace(">=", "==") for requirement in NEWEST]
TOOLS = PROJECT["optional-dependencies"]["platforms"]

# Of each file or test, one case in so many runs. None needs JAX.
SLICE = {
    "tests/api/test_callbacks.py": 3,
    "tests/api/test_jit.py": 8,
    "tests/api/test_pickling.py": 8,
    "tests/api/test_profile.py": 6,
    "tests/backends/cpu/test_disk_cache.py": 1,
    "tests/backends/cpu/test_export.py::test_a_damaged_file_is_refused": 1,
    "tests/backends/cpu/test_export.py::test_a_native_export_has_the_bits_of_jit": 1,
    "tests/backends/cpu/test_export.py::test_the_first_format_loads_without_compiling": 1,
    "tests/backends/cpu/test_fourier.py": 8,
    "tests/backends/cpu/test_interrupts.py": 1,
    "tests/backends/cpu/test_run_time.py": 1,
    "tests/backends/cpu/test_systems.py": 1,
    "tests/backends/cpu/test_vector_maths.py": 25,
    "tests/compat/test_compat.py::test_run_acts_as_python_does": 1,
    "tests/core/test_concurrency.py": 1,
    "tests/diagnostics/test_lines.py": 5,
    "tests/dispatch/test_surroundings.py": 10,
    "tests/laws/test_laws.py::test_law": 25,
    "tests/numpy/test_updates_in_place.py::test_an_update_that_cannot_be_made_raises": 1,
    "tests/numpy/test_updates_in_place.py::test_as_the_plain_function": 4,
    "tests/primitives/test_scalar_edges.py::test_a_nan_gives_a_nan_at_the_ends_of_the_range": 1,
    "tests/scipy/test_scipy_array_api.py": 1,
    "tests/trees/test_objects.py": 10,
}
# The laws that are exported for Windows and called there from C. `make exports` does all for aarch64.
EXPORTED = "pow-complex128 round-float64 matrix_product-float64 fft-float64 sort-float64 while_growing-float64"
# Parts of the names of tests that need what a platform lacks.
WITH_MORE = ["xla", "stablehlo", "export_matches_jit"]
ONLY_LINUX = ["gigabytes_apart"]
NOT_ON = {
    "darwin": [*ONLY_LINUX, "64_bit_integers"],
    "win32": [
        *ONLY_LINUX,
        "forked",
        "by_its_owner",
        "another_user",
        "full_disk",
        "no_home",
        "stops[callbacks",
        "handler",
    ],
}


# An emulator is ten times slower, so it runs a third of each sample, and none of these, which start many processes.
SLOW = ["acts_as_python", "another_process", "first_format", "not_ascii", "processes_start", "through_scipy"]


class Slice:
    """A plugin for pytest. The sample goes by name, so it is the same everywhere."""

    def pytest_collection_modifyitems(self, items):
        is_emulated = Path(sys.executable).name == "emulated"
        unable = WITH_MORE + NOT_ON.get(sys.platform, []) + SLOW * is_emulated

        def is_chosen(item):
            one_in = next(n for start, n in SLICE.items() if item.nodeid.startswith(start))
            one_in *= 3 if is_emulated and one_in > 1 else 1
            is_able = "widest" not in item.fixturenames and not any(part in item.name for part in unable)
            return is_able and zlib.crc32(item.name.encode()) % one_in == 0

        items[:] = filter(is_chosen, items)


def here(options):
    import pytest

    os.chdir(ROOT)
    recent = tuple(map(int, importlib.metadata.version("scipy").split(".")[:2])) >= (1, 17)
    files = [path for path in SLICE if recent or "scipy_array_api" not in path]
    return pytest.main(["-q", "-p", "no:cacheprovider", *files, *options], plugins=[Slice()])


def call(*command, **variables):
    variables["PYTHONDONTWRITEBYTECODE"] = ""  # Or each process would compile all of NumPy and SciPy.
    subprocess.run(list(map(str, command)), env=os.environ | variables, check=True, stdin=subprocess.DEVNULL)


def pip_install(target, *arguments):
    call(sys.executable, "-m", "pip", "install", "--quiet", "--no-compile", "--upgrade", "--target", target, *arguments)


def conda(folder, system, *packages):
    where = "--prefix", folder, "--platform", system, "--override-channels", "--channel", "conda-forge"
    call("micromamba", "create", "--quiet", "--yes", *where, *packages, CONDA_OVERRIDE_GLIBC="2.28")


def wheels_for(*systems):
    return "--only-binary=:all:", "--python-version=3.12", *(f"--platform={system}" for system in systems)


class Native:
    def __init__(self, *packages, requirements=NEWEST):
        self.packages, self.requirements = packages, requirements

    def make(self, folder):
        conda(folder, "linux-64", "pip", *self.packages)
        install = "-m", "pip", "install", "--quiet", "--no-compile", "--only-binary=:all:"
        call(folder / "bin/python", *install, *self.requirements, *TOOLS)

    def run(self, folder, library, options):
        call(folder / "bin/python", __file__, "here", "--", *options, PYTHONPATH=str(library))


class NewestXla(Native):
    """The tests of that back end, which uses parts of jaxlib that change between releases."""

    def run(self, folder, library, options):
        tests = ROOT / "tests/backends/xla"
        chosen = "-q", "-p", "no:cacheprovider", tests, "--ignore", tests / "test_xla_libraries.py"
        call(folder / "bin/python", "-m", "pytest", *chosen, *options, PYTHONPATH=str(library))


class Arm:
    def make(self, folder):
        conda(folder, "linux-aarch64", "python=3.12", "sysroot_linux-aarch64=2.28")
        systems = wheels_for(*(f"manylinux{libc}_aarch64" for libc in ("_2_28", "_2_27", "2014")))
        pip_install(folder / "lib/python3.12/site-packages", *systems, *NEWEST, *TOOLS)

    def run(self, folder, library, options):
        """Python takes the script for its own executable, so the processes that it starts are emulated too."""
        script, root = folder / "bin/emulated", folder / "aarch64-conda-linux-gnu/sysroot"
        qemu = "qemu-aarch64-static", "-cpu", "neoverse-n1", "-L", root, "-E", f"LD_LIBRARY_PATH={folder}/lib"
        write_script(script, f'exec {shlex.join(map(str, [*qemu, "-0", script, folder / "bin/python3.12"]))} "$@"')
        call(script, __file__, "here", "--", *options, PYTHONPATH=str(library))


class Windows:
    """Wine 8 lacks a call that `_wmi` makes, and some of C's complex functions, so Microsoft's C library is used."""

    def make(self, folder):
        conda(folder, "win-64", "python=3.12")
        (folder / "DLLs/_wmi.pyd").unlink()
        pip_install(folder / "Lib/site-packages", *wheels_for("win_amd64"), *NEWEST, *TOOLS)
        call("wine", "winecfg", "-v", "win10", WINEPREFIX=str(folder / "wine"), WINEDEBUG="-all")

    def run(self, folder, library, options):
        wine = {"WINEPREFIX": str(folder / "wine"), "WINEDEBUG": "-all", "WINEDLLOVERRIDES": "ucrtbase=n,b"}
        command = "wine", folder / "python.exe", f"Z:{Path(__file__).resolve()}", "here", "--", *options
        # Python for Windows cannot write to a file that it inherits from Linux, so this makes it a pipe.
        call("bash", "-o", "pipefail", "-c", '"$@" 2>&1 | cat', "-", *command, PYTHONPATH=f"Z:{library}", **wine)
        law = "tests/laws/test_laws.py::test_law[{}-export_matches_jit-{}-x64]"
        cases = [ROOT / law.format(*case.split("-")) for case in EXPORTED.split()]
        from_c = "--full", "--c-triple", "x86_64-w64-mingw32", "--c-runner", "wine", *cases
        call(sys.executable, "-m", "pytest", "-q", *from_c, PYTHONPATH=str(library), **wine)


class Network:
    """The tests of MPI in this Python, with two hosts that are network namespaces, joined by a virtual cable."""

    def make(self, folder):
        folder.mkdir()

    def run(self, folder, library, options):
        prefix, addresses = f"polyad{os.getpid()}-", ["192.0.2.1", "192.0.2.2"]
        first, second = hosts = [prefix + address for address in addresses]
        with contextlib.ExitStack() as cleaning:
            for host in hosts:
                call("ip", "netns", "add", host)
                cleaning.callback(call, "ip", "netns", "delete", host)
            call("ip", "-n", first, "link", "add", "cable", "type", "veth", "peer", "name", "cable", "netns", second)
            for host, address in zip(hosts, addresses, strict=True):
                call("ip", "-n", host, "address", "add", f"{address}/24", "dev", "cable")
                for link in "lo", "cable":
                    call("ip", "-n", host, "link", "set", link, "up")
            write_script(folder / "rsh", f'host=$1; shift; exec ip netns exec {prefix}$host sh -c "$*"')
            mpiexec = "ip", "netns", "exec", first, Path(sys.executable).with_name("mpiexec"), "-iface", "cable"
            mpiexec += "-hosts", ",".join(addresses), "-launcher", "rsh", "-launcher-exec", folder / "rsh"
            variables = {"MPIEXEC": shlex.join(map(str, mpiexec)), "PYTHONPATH": str(library)}
            variables |= {"UCX_TLS": "tcp,self", "FI_PROVIDER": "tcp"}  # The hosts could still share memory.
            call(sys.executable, "-m", "pytest", "-q", ROOT / "tests/api/test_ranks.py", *options, **variables)
            call("ip", "-n", second, "-statistics", "link", "show", "cable")


def write_script(path, line):
    path.write_text(f"#!/bin/sh\n{line}\n")
    path.chmod(0o755)


PLATFORMS = {
    "oldest": Native("python=3.11", requirements=OLDEST),
    **{version: Native(f"python={version}") for version in ("3.12", "3.13", "3.14")},
    "3.14t": Native("python=3.14", "python-freethreading"),
    "xla": NewestXla("python=3.13", requirements=[*NEWEST, "jax", *PROJECT["optional-dependencies"]["xla"]]),
    "aarch64": Arm(),
    "windows": Windows(),
    "network": Network(),
}


def passes(name, folder, library, options):
    print(f"\n{name}", flush=True)
    try:
        if not (ready := folder / "ready").exists():
            shutil.rmtree(folder, ignore_errors=True)
            PLATFORMS[name].make(folder)
            ready.touch()
        PLATFORMS[name].run(folder, library, options)
    except (subprocess.CalledProcessError, FileNotFoundError) as error:
        print(error, file=sys.stderr)
        return False
    return True


def main(arguments):
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", metavar="platform", help=f"here, or any of {', '.join(PLATFORMS)}")
    parser.add_argument("--folder", type=Path, default=ROOT / ".venv/platforms", help="where environments are kept")
    end = arguments.index("--") if "--" in arguments else len(arguments)
    given, options = parser.parse_args(arguments[:end]), arguments[end + 1 :]
    if given.names == ["here"]:
        return here(options)
    if unknown := set(given.names) - PLATFORMS.keys():
        parser.error(f"there is no platform {unknown.pop()}")
    (folder := given.folder.resolve()).mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as library:
        pip_install(library, "--no-deps", ROOT)
        results = {name: passes(name, folder / name, library, options) for name in given.names or PLATFORMS}
    print("", *(f"{name:10}{'passed' if passed else 'FAILED'}" for name, passed in results.items()), sep="\n")
    return int(not all(results.values()))


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
