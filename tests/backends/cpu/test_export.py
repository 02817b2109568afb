"""Exports, called from C and from `load`. The law in `tests/laws/exports.py` covers each primitive."""

import collections
import ctypes
import dataclasses
import hashlib
import pickle
import re
import struct
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from c_programs import STRICT, call_from_c
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special as scipy_special

import polyad as pa
import polyad.numpy as pnp
from polyad import lax, random, sparse
from polyad.backends.cpu.export import manifest
from polyad.backends.cpu.export.interface import BAD_POINTER, BAD_SIZE, NO_MEMORY
from polyad.backends.cpu.llvm import machine
from polyad.scipy import special

RNG = np.random.default_rng(0)
W, X = RNG.normal(size=3), RNG.normal(size=(50, 3))
DATA = Path(__file__).parents[2] / "data"


def loss(w, x):
    return pnp.sum(pnp.tanh(x @ w) ** 2)


def expected_fit(w, x):
    y = np.tanh(x @ w)
    return (y**2).sum(), (2 * y * (1 - y**2)) @ x


def lowered_fit():
    return pa.jit(pa.value_and_grad(loss), shapes=("(3,)", "(n, 3)")).lower(W, X)


@pytest.fixture(scope="module")
def fit(tmp_path_factory):
    lowered_fit().export(stem := tmp_path_factory.mktemp("export") / "new folder" / "fit")
    return stem


def shared_library(*stems):
    subprocess.run(
        ["cc", "-shared", *(f"{stem}.o" for stem in stems), "-lm", "-Wl,-z,defs", "-o", f"{stems[0]}.so"], check=True
    )
    return ctypes.CDLL(f"{stems[0]}.so")


def check_header(stem):
    (stem.parent / "user.c").write_text(f'#include <complex.h>\n#include <stdio.h>\n#include "{stem.name}.h"\n')
    for language in ["cc", "-std=c99"], ["cc", "-std=gnu2x"], ["c++", "-x", "c++", "-std=c++20"]:
        subprocess.run([*language, *STRICT, "-fsyntax-only", stem.parent / "user.c"], check=True)


def test_the_interface(fit):
    text = fit.with_suffix(".h").read_text()
    assert "int fit(int64_t n, const double *w, const double *x, double *out0, double *out1, void *workspace);" in text
    assert "size_t fit_workspace(int64_t n);" in text and "const char *fit_error(int status);" in text
    assert "x: float64[n, 3]" in text and "Link with -lm." in text
    assert str(Path(__file__).parent).encode() not in fit.with_suffix(".o").read_bytes()
    check_header(fit)
    calls = [[W, RNG.normal(size=(n, 3))] for n in (0, 1, 50, 100_001)]
    for arrays, (status, allocations, results) in zip(calls, call_from_c(fit, calls), strict=True):
        assert status == allocations == 0
        for found, expected in zip(results, expected_fit(*arrays), strict=True):
            assert_allclose(found, expected, rtol=1e-10, atol=1e-10)


def test_a_native_export_has_the_bits_of_jit(tmp_path):
    x, lowered = RNG.normal(size=(200_000, 3)), lowered_fit()
    lowered.export(tmp_path / "fit", cpu="native")
    for found, expected in zip(pa.load(tmp_path / "fit")(W, x), lowered.compile()(W, x), strict=True):
        assert_array_equal(found, expected)


def test_bad_sizes_and_pointers_give_a_status(fit):
    library, outputs = shared_library(fit), np.full(4, 7.0)
    library.fit_error.restype, library.fit_workspace.restype = ctypes.c_char_p, ctypes.c_size_t
    w, x, out = (ctypes.c_void_p(array.ctypes.data) for array in (W, X, outputs))
    slopes = ctypes.c_void_p(out.value + 8)
    for n in -1, -(2**63), 2**55, 2**62, 2**63 - 1:
        assert library.fit(ctypes.c_int64(n), w, x, out, slopes, None) == BAD_SIZE
        assert library.fit_workspace(ctypes.c_int64(n)) == 0
    for pointers in (None, x, out, slopes), (w, ctypes.c_void_p(x.value + 1), out, slopes), (w, x, out, None):
        assert library.fit(ctypes.c_int64(5), *pointers, None) == BAD_POINTER
    assert (outputs == 7).all() and library.fit(ctypes.c_int64(0), w, None, out, slopes, None) == 0 == outputs.sum()
    assert b"bad size" in library.fit_error(BAD_SIZE) and b"no memory" in library.fit_error(NO_MEMORY)
    assert library.fit_error(-1) == library.fit_error(99) == b"unknown status"


def test_bad_indices_and_needs_give_a_status(tmp_path):
    def f(x, i, count):
        return x.at[i].add(1.0)[1:], pnp.sort(pnp.sin(pnp.arange(count))).sum()

    pa.jit(f, shapes=("n",)).lower(W, 1, 5).export(stem := tmp_path / "poke")
    calls = [[W, np.array(i), np.array(count)] for i, count in [(1, 5), (3, 5), (-(2**63), 5), (0, 2**50)]]
    good, beyond, below, huge = call_from_c(stem, calls)
    assert_allclose(good.results[0], W[1:] + [1, 0])
    assert good.status == 0 and beyond.status == below.status > BAD_POINTER and huge.status == NO_MEMORY
    assert "uses malloc" in stem.with_suffix(".h").read_text().replace("\n *", "")
    with pytest.raises(IndexError, match=r"index out of range.*\(at test_export.py:\d+"):
        pa.load(stem)(W, 3, 5)


def everything(x, key):
    root = lambda a: lax.while_loop(lambda y: abs(y * y - a) > 1e-13, lambda y: (y + a / y) / 2, a)
    matrix = pnp.outer(x[:20], x[:20]) + pnp.eye(20)
    solved = pnp.linalg.solve(matrix, x[:20]), pnp.linalg.cholesky(matrix), pnp.linalg.inv(matrix[:9, :9])
    bessels = special.i0e(30 * x), special.i1e(30 * x), special.gammainc(2.5, abs(x)), special.gammaln(9 * x)
    safe = pa.grad(lambda y: pnp.where(y > 0, pnp.sqrt(y), 0).sum())(x)
    return (
        *bessels,
        *solved,
        safe,
        pa.grad(root)(x[0] ** 2 + 1),
        random.normal(key, (5,)),
        x[x > 0].sum(),
        pnp.round(9 * x),
    )


def test_all_kinds_of_work_link_with_the_maths_library_alone(tmp_path):
    f, x, key = pa.jit(everything, shapes=("n",)), RNG.normal(size=33), random.key(3)
    f.lower(x, key).export(stem := tmp_path / "all")
    assert (
        "n >= 20" in stem.with_suffix(".h").read_text()
        and not manifest.read(stem.with_suffix(".o").read_bytes()).routines
    )
    words = np.asarray(key._words)
    done, too_short = call_from_c(stem, [[x, words], [x[:19], words]])
    assert too_short.status == BAD_SIZE
    for found, loaded, expected in zip(done.results, pa.load(stem)(x, key), f(x, key), strict=True):
        assert_allclose(found, expected, rtol=1e-11, atol=1e-13)
        assert_array_equal(loaded, found)
    assert_allclose(done.results[1], scipy_special.i1e(30 * x), rtol=4e-15)


def test_the_workspace_is_enough_for_the_run_time(tmp_path):
    def f(x, a):
        spectra = pnp.fft.irfft(pnp.fft.rfft(x) * 2, x.shape[0]), pnp.fft.fft(a, axis=0).real
        return (
            *spectra,
            pnp.sort(x),
            pnp.tanh(pnp.sin(a) @ a[:40].T) @ a[:40],
            a.T @ a,
            pnp.cos(a).sum(0),
            pnp.linalg.eigvalsh(a.T @ a),
        )

    jitted = pa.jit(f, shapes=("n", "m, 40"))
    calls = [
        [RNG.normal(size=n), RNG.normal(size=(m, 40))]
        for n, m in [(97, 41), (4096, 300), (10_007, 5003), (3 * 2**15, 1031)]
    ]
    jitted.lower(*calls[0]).export(stem := tmp_path / "heavy")
    assert "dsyevd_" in stem.with_suffix(".h").read_text() and "allocates nothing" in stem.with_suffix(".h").read_text()
    for arrays, (status, allocations, results) in zip(calls, call_from_c(stem, calls), strict=True):
        assert status == allocations == 0
        for found, expected in zip(results, jitted(*arrays), strict=True):
            assert_allclose(found, expected, rtol=1e-10, atol=1e-9)
    assert_allclose(pa.load(stem)(*calls[0])[-1], np.linalg.eigvalsh(calls[0][1].T @ calls[0][1]), atol=1e-10)


def test_several_exports_in_one_program_on_many_threads(fit, tmp_path):
    pa.jit(lambda x: pnp.tanh(x) * W[:1]).lower(np.ones(4)).export(tmp_path / "a.b", name="program")
    library = shared_library(tmp_path / "a.b", fit)
    library.fit_workspace.restype = ctypes.c_size_t

    def call(n):
        x, out = np.resize(X, (n, 3)), np.empty(4)
        room = np.empty(library.fit_workspace(ctypes.c_int64(n)) + 7, np.uint8)
        pointers = map(ctypes.c_void_p, [a.ctypes.data for a in (W, x, out, out[1:], room[n % 8 :])])
        assert library.fit(ctypes.c_int64(n), *pointers) == 0
        assert_allclose(out, np.hstack(expected_fit(W, x)), rtol=1e-10)

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(call, range(20_000, 20_040)))
    both = np.arange(4.0)  # An output may be an input.
    assert library.program(*[ctypes.c_void_p(both.ctypes.data)] * 2, None) == 0
    assert_allclose(both, np.tanh(np.arange(4)) * W[0])


@dataclasses.dataclass
class Model:
    weights: object
    scale: object


Pair = collections.namedtuple("Pair", "left right")
HOSTILE = [
    "*/ int x; /*",
    "??/\n#error",
    "int",
    "I",
    "EOF",
    "n",
    "out0",
    "workspace",
    "\\",
    "é",
    "0",
    "",
    "size_t",
    "__FILE__",
]


def test_users_names_stay_text(tmp_path):
    def f(table, double, linux):
        return {key: table[key] * double + linux for key in table}

    table = {key: np.full(2, float(k)) for k, key in enumerate(HOSTILE)}
    pa.jit(f, shapes=("(default,)",)).lower(table, 2.0, 1j).export(stem := tmp_path / "names")
    check_header(stem)
    pa.jit(lambda **table: sum(table.values())).lower(**table).export(tmp_path / "keywords")
    check_header(tmp_path / "keywords")
    found = pa.load(stem)(dict(reversed(table.items())), linux=1j, double=2)
    assert {key: x.tolist() for key, x in found.items()} == {key: (2 * x + 1j).tolist() for key, x in table.items()}
    for name in "my-model", "int", "exp", "strcmp", "SIZE_MAX", "_x", "a__b", "f */", 3:
        with pytest.raises(ValueError, match="cannot be called"):
            lowered_fit().export(tmp_path / "fit", name=name)


def test_trees_and_small_types(tmp_path):
    def f(model, flag, small, half, rows, key, power):
        scaled = Model(model.weights * model.scale**power, None)
        return [Pair(scaled, pnp.where(flag, small, 0)), {1: half * 2, (2, 3): None}, rows * 2, random.split(key)]

    rows, key = pa.Ragged.from_list([[1.0], [2.0, 3.0]]), random.key(0)
    arguments = Model(W, np.float32(2)), True, np.int8(-3), np.float16(1.5), rows, key
    pa.jit(f, static_argnums=6).lower(*arguments, 3).export(stem := tmp_path / "trees")
    check_header(stem)
    for model in arguments[0], {"scale": np.float32(2), "weights": W.astype(">f8")}, Model(np.repeat(W, 2)[::2], 2.0):
        pair, table, doubled, keys = pa.load(f"{stem}.o")(model, *arguments[1:])
        assert_allclose(pair.left.weights, 8 * W)
        assert pa.tree.map(lambda x: x, pair).right == pair[1]
        assert pair.right == -3 and pair.right.dtype == np.int8 and table == {1: 3, (2, 3): None}
        assert [row.tolist() for row in doubled] == [[2], [4, 6]]
        assert_array_equal(random.key_data(keys), random.key_data(random.split(key)))


@pytest.mark.parametrize("order", [("complex64", "complex128"), ("complex128", "complex64")])
def test_transforms_of_one_length_in_both_precisions(order, tmp_path):
    f = pa.jit(lambda x: [pnp.fft.fft(x.astype(dtype)) for dtype in order], shapes=("(n,)",))
    f.lower(X[:, 0]).export(tmp_path / "both")
    for x in X[:16, 0], X[:47, 0]:
        for found, dtype in zip(pa.load(tmp_path / "both")(x), order, strict=True):
            assert_allclose(found, np.fft.fft(x), atol=100 * np.finfo(dtype).eps)


def test_a_sparse_result_is_a_matrix(tmp_path):
    a = sparse.csr_array(np.triu(X[:3]))
    pa.jit(lambda a: 2 * a).lower(a).export(tmp_path / "twice")
    assert_array_equal(pa.load(tmp_path / "twice")(a).toarray(), 2 * np.triu(X[:3]))


def test_a_loaded_function_refuses_what_does_not_fit(fit):
    g = pa.load(fit)
    for error, message, call in [
        (pa.ShapeError, r"x has shape \(50, 2\)", lambda: g(W, X[:, :2])),
        (pa.ShapeError, r"w has shape \(\)", lambda: g(1.0, X)),
        (TypeError, "x is float32", lambda: g(W, X.astype("f"))),
        (TypeError, "takes", lambda: g(W, X, x=X)),
        (TypeError, "exported for the arrays", lambda: g((W, W), X)),
        (TypeError, "cannot be transformed", lambda: pa.jit(g)(W, X)),
    ]:
        with pytest.raises(error, match=message):
            call()


def test_what_cannot_be_exported_is_refused_with_its_line(tmp_path):
    def printing(x):
        return lax.fori_loop(0, 3, lambda _, y: (pa.debug.print("{}", y), y)[1], x)

    varied = pa.jit(pnp.sum)
    for error, message, f in [
        (TypeError, "calls Python", pa.jit(printing)),
        (pa.ShapeError, "depends on data", pa.jit(lambda x: x[x > 0])),
        (pa.ShapeError, "not declared", varied),
    ]:
        varied(W), varied(X[0, :2])
        with pytest.raises(error, match=message) as caught:
            f.lower(np.ones(5)).export(tmp_path / "no")
        assert "test_export.py:" in str(caught.value) and not list(tmp_path.iterdir())


def test_a_small_example_still_gives_every_size(tmp_path):
    f = pa.jit(lambda y, x: x[3:] * y.sum(), shapes=("m + 2*k", "k"))
    f.lower(np.ones(3), np.ones(1)).export(tmp_path / "f")
    assert "int f(int64_t m, int64_t k," in (tmp_path / "f.h").read_text()
    assert_array_equal(pa.load(tmp_path / "f")(np.ones(13), np.arange(6.0)), [39, 52, 65])
    for lengths in (13, 2), (5, 6):
        with pytest.raises(pa.ShapeError, match="bad size"):
            pa.load(tmp_path / "f")(*map(np.ones, lengths))


def test_a_damaged_file_is_refused(fit, tmp_path):
    code = fit.with_suffix(".o").read_bytes()
    flipped = [code[:k] + bytes([code[k] ^ 1]) + code[k + 1 :] for k in range(0, len(code), len(code) // 40)]
    for damaged in b"", b"\x7fELF", pickle.dumps(1), code[:-1], code + b"\0", *flipped:
        (tmp_path / "bad.o").write_bytes(damaged)
        with pytest.raises(ValueError, match=r"cannot load .*bad.o: it is.* damaged"):
            pa.load(tmp_path / "bad")
    with pytest.raises(FileNotFoundError):
        pa.load(tmp_path / "missing")
    digest = re.search(rb"polyad export\0(\w{64})", code)[1]
    later = code.replace(b'"version": 1', b'"version": 2').replace(digest, b"0" * 64)
    (tmp_path / "later.o").write_bytes(later.replace(b"0" * 64, hashlib.sha256(later).hexdigest().encode()))
    with pytest.raises(ValueError, match="format 2"):
        pa.load(tmp_path / "later")


def test_the_first_format_loads_without_compiling():
    """The file is `lowered_fit()`, exported for x86-64 Linux when the format was new."""
    script = f"""
import numpy as np, polyad as pa
from polyad.backends.cpu.llvm import machine
machine.prepared = None
print(*np.hstack(pa.load({str(DATA / "export_1")!r})(np.array({W.tolist()}), np.array({X.tolist()}))))
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    if machine.host().triple.startswith("x86_64") and sys.platform == "linux":
        assert_allclose(list(map(float, done.stdout.split())), np.hstack(expected_fit(W, X)), rtol=1e-12)
    else:
        assert "it is for x86_64-unknown-linux-gnu" in done.stderr


def sections_of_coff(code):
    kind, count = struct.unpack_from("<HH", code)
    return kind, [struct.unpack_from("<II", code, 20 + 40 * k + 16)[::-1] for k in range(count)]


def sections_of_mach_o(code):
    magic, kind, _, is_object, _, _, _, _, command = struct.unpack_from("<9I", code)
    assert (magic, is_object, command) == (0xFEEDFACF, 1, 0x19)
    count = struct.unpack_from("<I", code, 32 + 64)[0]
    return kind, [struct.unpack_from("<QI", code, 32 + 72 + 80 * k + 40)[::-1] for k in range(count)]


def sections_of_elf(code):
    kind, table, count = *struct.unpack_from("<H", code, 18), *struct.unpack_from("<Q", code, 40), code[60]
    return kind, [struct.unpack_from("<QQ", code, table + 64 * k + 24) for k in range(count)]


@pytest.mark.parametrize(
    ("triple", "read", "kind", "symbol"),
    [
        ("aarch64-linux-gnu", sections_of_elf, 183, b"fit_workspace\0"),
        ("arm64-apple-darwin", sections_of_mach_o, 0x100000C, b"\0_fit_workspace\0"),
        ("x86_64-pc-windows-msvc", sections_of_coff, 0x8664, b"fit_workspace\0"),
    ],
    ids=["ELF", "Mach-O", "COFF"],
)
def test_other_machines(triple, read, kind, symbol, tmp_path, monkeypatch):
    lowered_fit().export(tmp_path / "fit", triple=triple)
    found, sections = read(code := (tmp_path / "fit.o").read_bytes())
    assert found == kind and symbol in code and max(size for _, size in sections) > 1000
    assert all(start + size <= len(code) for start, size in sections)
    monkeypatch.setattr(machine, "host", lambda: machine.Target("x86_64-unknown-linux-gnu", "x86-64", "+sse2"))
    with pytest.raises(ValueError, match=f"it is for {triple[:5]}"):
        pa.load(tmp_path / "fit")


def test_named_processors(tmp_path, monkeypatch):
    lowered, triple = pa.jit(lambda x: x * 2).lower(np.ones(99)), "x86_64-unknown-linux-gnu"
    for cpu, level in {"k8": "", "sandybridge": "-v2", "znver3": "-v3", "sapphirerapids": "-v4"}.items():
        lowered.export(tmp_path / "f", triple=triple, cpu=cpu)
        assert f"CPU x86-64{level}." in (tmp_path / "f.h").read_text()
    lowered.export(tmp_path / "g", triple="aarch64-linux-gnu", cpu="neoverse-n1")
    for options in [
        {"cpu": "pentium9"},
        {"cpu": 3},
        {"triple": "aarch64-linux-gnu", "cpu": "haswell"},
        {"triple": "aarch64-unknown-linux-xcoff"},
        {"triple": "armv7-none-eabi"},
    ]:
        with pytest.raises(ValueError, match="export: "):
            lowered.export(tmp_path / "f", **options)
    monkeypatch.setattr(machine, "host", lambda: machine.Target(triple, "haswell", "+sse2,+avx2,-avx512f"))
    with pytest.raises(ValueError, match=r"needs a processor with .*avx512f"):
        pa.load(tmp_path / "f")
