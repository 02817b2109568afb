"""The command line: `python -m polyad`."""

from __future__ import annotations

import argparse
import importlib.metadata
import os
import platform
import runpy
import sys

from polyad import quotas
from polyad.backends.cpu.llvm import machine
from polyad.backends.cpu.python import disk_cache


def _run(program: str, arguments: list[str], is_module: bool) -> None:
    """As `python` itself would, but with polyad standing in for JAX."""
    from polyad import compat

    compat.install()
    # Workers and other Python processes that the program starts must not get the real JAX either.
    startup = os.path.join(os.path.dirname(compat.__file__), "startup")
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [startup, os.environ.get("PYTHONPATH")]))
    sys.argv = [program, *arguments]
    if is_module:
        runpy.run_module(program, run_name="__main__", alter_sys=True)
        return
    if not sys.flags.safe_path:
        sys.path[0] = os.path.dirname(os.path.realpath(program))
    runpy.run_path(program, run_name="__main__")


def _cache() -> str:
    if (folder := disk_cache.directory()) is None:
        return "off"
    sizes = [status.st_size for status in disk_cache.entries(folder).values()]
    return f"{folder} ({len(sizes)} entries, {sum(sizes) / 2**20:.1f} MiB)"


def _info() -> None:
    host = machine.host()
    facts = {
        **{name: importlib.metadata.version(name) for name in ("polyad", "numpy", "scipy", "llvmlite")},
        "python": platform.python_version(),
        "target": f"{host.triple}, {host.cpu}, {8 * host.register_bytes}-bit vectors",
        "threads": quotas.thread_count(),
        "cache": _cache(),
    }
    for name, fact in facts.items():
        print(f"{name:10}{fact}")


def _clear_cache() -> None:
    if folder := disk_cache.directory():
        disk_cache.trim(folder, -1)
    print(f"cache: {_cache()}")


def main(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser("python -m polyad")
    commands = parser.add_subparsers(dest="command", required=True)
    run = commands.add_parser("run", help="run a program that was written for JAX")
    run.add_argument("-m", dest="is_module", action="store_true", help="the program is a module, not a file")
    run.add_argument("program")
    run.add_argument("arguments", nargs="*", help="passed on to the program")
    commands.add_parser("info", help="show the versions, the target machine, the threads and the disk cache")
    commands.add_parser("cache", help="delete the compiled code on disk").add_argument("action", choices=["clear"])
    # Whatever follows the program is its own, options included.
    end = (3 if arguments[1:2] == ["-m"] else 2) if arguments[:1] == ["run"] else len(arguments)
    options = parser.parse_args(arguments[:end])
    if options.command == "info":
        _info()
    elif options.command == "cache":
        _clear_cache()
    elif options.is_module or os.path.exists(options.program):
        _run(options.program, arguments[end:], options.is_module)
    else:
        run.error(f"there is no file {options.program!r}")


if __name__ == "__main__":
    main(sys.argv[1:])
