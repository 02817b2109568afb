"""What differs between operating systems, processors and builds of BLAS. These tests run on each of them."""

import ctypes
import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import scipy.linalg
import threadpoolctl
from numpy.testing import assert_allclose

import polyad as pa
import polyad.numpy as pnp
import polyad.scipy.linalg
from polyad import lax, system
from polyad.backends.cpu.llvm.machine import object_code
from polyad.backends.cpu.python import libraries, linker
from polyad.backends.cpu.runtime import pool
from polyad.backends.cpu.runtime.system import complex_definition
from polyad.compiler.target import Target

A = np.random.default_rng(0).normal(size=(70, 70, 2)) @ [1, 1j]


def python(*arguments, **variables):
    done = subprocess.run([sys.executable, *arguments], env=os.environ | variables, capture_output=True, timeout=600)
    assert done.returncode == 0, done.stderr.decode(errors="replace")
    return done.stdout.decode(errors="replace").split()


def factorisations(linalg, general, a):
    """Those that take or give arrays of integers."""
    order, _, upper = linalg.lu(a)
    _, triangle, columns = linalg.qr(a, pivoting=True)
    single = linalg.qr(a[:, :1], pivoting=True)[2]
    values, vectors = general.eigh(a @ a.conj().T)
    sizes = general.svd(a)[1], abs(linalg.schur(a, "complex")[0]).diagonal().sum()
    return order, upper, abs(triangle), columns, single, values, abs(vectors), *sizes, general.solve(a, a[0])


def check_factorisations(a):
    found = pa.jit(lambda a: factorisations(polyad.scipy.linalg, pnp.linalg, a))(a)
    for ours, theirs in zip(found, factorisations(scipy.linalg, np.linalg, a), strict=True):
        assert_allclose(ours, theirs, atol=1e-9)


def test_lapack():
    check_factorisations(A)


def test_lapack_with_64_bit_integers(monkeypatch):
    """NumPy's wheels have such an OpenBLAS, except on macOS."""
    (path,) = (x["filepath"] for x in threadpoolctl.threadpool_info() if "openblas64_" in x["filepath"])
    wide, usual, called = ctypes.CDLL(path), libraries.address, set()

    def address(name):
        if not name.startswith(("blas.", "lapack.")):
            return usual(name)
        called.add(routine := name.split(".")[1])
        return ctypes.cast(wide[f"scipy_{routine}_64_"], ctypes.c_void_p).value

    monkeypatch.setattr(libraries, "address", address)
    check_factorisations(A.real[:69, :69])
    linker._loaded.clear()
    assert {"dgetrf", "dgeqp3", "dsyevd", "dgesdd"} <= called


def test_the_functions_of_the_c_library():
    def functions(np, z):
        names = "tan", "arcsin", "arccos", "arctan", "arcsinh", "arccosh", "arctanh"
        return [*(getattr(np, name)(z) for name in names), z ** z[::-1], np.exp(z + 400), np.fmod(z.real, z.imag)]

    assert_allclose(pa.jit(lambda z: functions(pnp, z))(A[0]), functions(np, A[0]), rtol=1e-12)


def test_sizes_and_numbers_beyond_a_long_of_32_bits():
    f = pa.jit(lambda n, x: (n + 1, pnp.arange(3) * x))
    assert [np.asarray(x).tolist() for x in f(2**40, 2**33)] == [2**40 + 1, [0, 2**33, 2**34]]
    with pytest.raises(IndexError, match=str(2**35)):
        pa.jit(lambda x, i: x[i])(np.ones(3), 2**35)


def test_the_largest_frames_fit_a_small_stack():
    """They span many pages, each of which Windows must see touched in turn."""

    def heavy(np, a):
        small = a.real[:16, :16]
        found = a @ a, np.fft.fft(a), np.sort(a.real.ravel()), np.linalg.inv(small), np.linalg.svdvals(small[:4, :4])
        return np.concatenate([x.ravel() for x in found])

    (f := pa.jit(lambda a: heavy(pnp, a), shapes="static"))(A)
    usual = threading.stack_size(512 << 10)
    try:
        with ThreadPoolExecutor(1) as thread:
            assert_allclose(thread.submit(f, A).result(), heavy(np, A), atol=1e-10)
    finally:
        threading.stack_size(usual)


WORKERS = """
import ctypes, threading
from polyad.backends.cpu.llvm.builder import Module
from polyad.backends.cpu.llvm.operands import I64, PTR, U8
from polyad.backends.cpu.python import libraries

module = Module()
deep = module.function("deep", None, [PTR])
room = deep.stack(U8, 6 << 20)
with deep.loop(0, 6 << 20, 4096) as k:
    deep.do(f"store volatile i8 1, {room.offset((6 << 20) - 1 - k)}")
library, both, main = libraries.load(module)[0], threading.Barrier(2, timeout=100), threading.get_ident()

@ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_int64)
def chunk(_, number):
    both.wait()
    if threading.get_ident() != main:
        ctypes.CFUNCTYPE(None, ctypes.c_void_p)(library["deep"])(None)
        print("deep")

for _ in range(2):
    ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * 4)(libraries.address("pool.run"))(chunk, None, 2, None)
    threading.Event().wait(0.1)  # The worker falls asleep.
"""


def test_a_worker_wakes_and_has_a_large_stack():
    assert python("-c", WORKERS, POLYAD_NUM_THREADS="2") == ["deep"] * 2


@pytest.mark.parametrize("triple", [None, "x86_64-w64-mingw32"] if sys.platform == "win32" else [None])
def test_an_export_loads(triple, tmp_path):
    def f(np, a, scale, count):
        return np.fft.fft(a @ a.T)[0] * scale, np.arcsin(a[0]) + count, np.round(a.real[0]), np.linalg.det(a / 9) + a[0]

    pa.jit(lambda *xs: f(pnp, *xs), shapes=("n, n",)).lower(A, 2.5, 3).export(tmp_path / "f", triple=triple)
    assert_allclose(pa.load(tmp_path / "f")(A, 0.5, 2**40), f(np, A, 0.5, 2**40), rtol=1e-10)


def test_callbacks_and_their_errors():
    f = pa.jit(lambda x: lax.map(lambda row: pa.pure_callback(np.linalg.cholesky, row, row), x))
    assert_allclose(f(np.eye(2) * np.ones((3, 1, 1)) * 4)[2], 2 * np.eye(2))
    with pytest.raises(np.linalg.LinAlgError):
        f(-np.ones((3, 2, 2)))


def test_only_a_file_that_others_cannot_write_is_private(tmp_path):
    (path := tmp_path / "file").touch(0o600)

    def is_private():
        with path.open("rb") as file:
            return system.is_private(file.fileno())

    assert is_private()
    if sys.platform == "win32":
        security, everyone = ctypes.WinDLL("advapi32"), ctypes.c_void_p()
        security.ConvertStringSecurityDescriptorToSecurityDescriptorW("D:(A;;FA;;;WD)", 1, ctypes.byref(everyone), None)
        assert security.SetFileSecurityW(str(path), 4, everyone)
    else:
        path.chmod(0o602)
    assert not is_private()


def test_a_program_for_jax_whose_names_are_not_ascii(tmp_path):
    (folder := tmp_path / "größe λ").mkdir()
    lines = "import jax", "ℓ = jax.jit(lambda θ: θ * 2.5)", "print(ℓ(2.0), ℓ.stats().compiles)"  # noqa: RUF001
    (folder / "λ.py").write_text("\n".join(lines), "utf-8")
    for compiles in "10":
        assert python("-m", "polyad", "run", folder / "λ.py", POLYAD_CACHE_DIR=str(folder)) == ["5.0", compiles]


@pytest.mark.parametrize(
    ("triple", "start", "name"),
    [
        ("arm64-apple-darwin", b"\xcf\xfa\xed\xfe", b"_pthread_attr_setstacksize"),
        ("x86_64-unknown-linux-musl", b"\x7fELF", b"pthread_attr_setstacksize"),
        ("x86_64-pc-windows-msvc", b"\x64\x86", b"CreateThread"),
    ],
)
def test_the_pool_compiles_for_another_system(triple, start, name):
    target = Target(triple, "generic", "")
    code, power = (object_code(str(x), target) for x in (pool.definition(target), complex_definition("cpow", target)))
    assert code.startswith(start) and name in code and b"cpow" in power
