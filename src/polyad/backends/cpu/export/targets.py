"""The machine that an export is for."""

from __future__ import annotations

import re

from polyad.backends.cpu.llvm import machine
from polyad.compiler.target import Target

_FAMILIES = {"x86_64": "x86_64", "amd64": "x86_64", "aarch64": "aarch64", "arm64": "aarch64"}
_SYSTEMS = {"linux": "linux", "darwin": "apple", "macos": "apple", "windows": "windows", "mingw": "windows"}
# Pointers of 32 bits, and formats of objects, which the system implies. LLVM ends the process on one that it lacks.
_UNSERVED = "x32", "ilp32", "coff", "goff", "macho", "wasm", "spirv", "dxcontainer"
# The levels of x86-64: the features that each adds, and instructions that show them.
_LEVELS = [
    ("x86-64", "sse2", "xmm"),
    ("x86-64-v2", "cx16 popcnt sahf sse3 ssse3 sse4.1 sse4.2", "popcnt pcmpgtq"),
    ("x86-64-v3", "avx avx2 bmi bmi2 f16c fma lzcnt movbe", r"vpaddb.*[yz]mm vfmadd\d lzcnt shlx"),
    ("x86-64-v4", "avx512f avx512bw avx512cd avx512dq avx512vl", "vpaddb.*zmm"),
]
_PROBE = """
define void @probe(ptr %a, ptr %b, ptr %c, ptr %d) "min-legal-vector-width"="512" {
  %bytes = load volatile <64 x i8>, ptr %a
  %doubled = add <64 x i8> %bytes, splat (i8 3)
  store <64 x i8> %doubled, ptr %a
  %x = load volatile <2 x double>, ptr %b
  %y = call <2 x double> @llvm.fmuladd.v2f64(<2 x double> %x, <2 x double> %x, <2 x double> %x)
  store <2 x double> %y, ptr %b
  %long = load volatile <2 x i64>, ptr %c
  %less = icmp slt <2 x i64> %long, splat (i64 5)
  %mask = sext <2 x i1> %less to <2 x i64>
  store <2 x i64> %mask, ptr %c
  %word = load volatile i32, ptr %d
  %ones = call i32 @llvm.ctpop.i32(i32 %word)
  %zeros = call i32 @llvm.ctlz.i32(i32 %word, i1 false)
  %shifted = shl i32 %ones, %zeros
  store i32 %shifted, ptr %d
  ret void
}
"""


def _family(triple: str) -> str | None:
    return _FAMILIES.get(triple.partition("-")[0])


def _system(triple: str) -> str:
    return next((system for word, system in _SYSTEMS.items() if word in triple), triple.partition("-")[2])


def target_for(triple: str | None, cpu: str | None) -> Target:
    """A named CPU stands for the highest standard level that it reaches, so that the features in use are known."""
    host, triple = machine.host(), machine.host().triple if triple is None else triple
    is_triple = isinstance(triple, str) and re.fullmatch(r"\w+(-[\w.]+){1,3}", triple, re.ASCII)
    if not is_triple or not _family(triple) or triple.endswith(_UNSERVED):
        raise ValueError(
            f'export: triple names a 64-bit x86 or Arm system, as "aarch64-linux-gnu" does, not {triple!r}'
        )
    triple = _canonical(triple)
    if cpu == "native":
        if _family(triple) != _family(host.triple):
            raise ValueError(f'export: cpu="native" means this machine, which is {host.triple} and not {triple}')
        return Target(triple, host.cpu, host.features)
    if _family(triple) == "aarch64":
        if cpu is not None and ".2d" not in _probed(triple, cpu):
            raise ValueError(f"export: LLVM knows no aarch64 CPU called {cpu!r}")
        return Target(triple, "generic", "+neon")
    # For a name that it does not know, LLVM gives plain code in 32 bits, but ends the process in 64.
    code = "xmm" if cpu is None else _probed("i386-unknown-linux-gnu", cpu)
    reached = next(
        (k for k, level in enumerate(_LEVELS) if not all(re.search(x, code) for x in level[2].split())), None
    )
    if not (levels := _LEVELS[:reached]):
        raise ValueError(f"export: LLVM knows no x86-64 CPU called {cpu!r}")
    return Target(triple, levels[-1][0], ",".join(f"+{name}" for level in levels for name in level[1].split()))


def _canonical(triple: str) -> str:
    """LLVM reads the parts by position, so the vendor must be there."""
    family, second, *rest = triple.split("-")
    if second.startswith("mingw") or rest[:1] == ["mingw32"]:
        return f"{family}-w64-windows-gnu"
    has_vendor = not second.startswith((*_SYSTEMS, "freebsd", "netbsd", "openbsd"))
    return triple if has_vendor else "-".join([family, "unknown", second, *rest])


def _probed(triple: str, cpu: object) -> str:
    if not isinstance(cpu, str) or not re.fullmatch(r"[\w.-]+", cpu, re.ASCII) or cpu == "help":
        return ""
    return machine.assembly(_PROBE, Target(triple, cpu, ""))


def obstacle(triple: str, features: str) -> str | None:
    """Why this machine cannot run code for that one."""
    host = machine.host()
    if (_family(triple), _system(triple)) != (_family(host.triple), _system(host.triple)):
        return f"it is for {triple}, and this machine is {host.triple}"
    at_hand = {*host.features.split(","), "+neon" if _family(triple) == "aarch64" else "+sse2"}
    missing = [feature[1:] for feature in features.split(",") if feature.startswith("+") and feature not in at_hand]
    return f"it needs a processor with {', '.join(missing)}" if missing else None
