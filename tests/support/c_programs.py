"""Calling an export from a C program that the system's compiler builds."""

import subprocess
from pathlib import Path
from typing import NamedTuple

import numpy as np
import scipy.linalg  # noqa: F401 (it loads the LAPACK that exports are linked with)
import threadpoolctl

from polyad.backends.cpu.export import manifest
from polyad.backends.cpu.export.header import _c_type
from polyad.backends.cpu.export.interface import parts_of
from polyad.shapes.spec import solve

RUNNER, TRIPLE = [], None  # Set by --c-runner and --c-triple.
STRICT = ["-Wall", "-Wextra", "-Werror", "-pedantic"]

# For each call it reads the sizes, and the bytes of each array with the contents of the inputs. Every array and the
# workspace is a block of just its size, so that valgrind sees any step outside. It calls without a workspace and with.
_PROGRAM = """
#include <stdio.h>
#include <stdlib.h>
#include "{name}.h"

#ifdef _WIN32
#include <fcntl.h>
#include <io.h>
__attribute__((constructor)) static void binary(void) {{ _setmode(0, _O_BINARY); _setmode(1, _O_BINARY); }}
#endif

static int64_t allocations;
void *__real_malloc(size_t size);
void *__wrap_malloc(size_t size) {{ allocations++; return __real_malloc(size); }}

int main(void) {{
    int64_t size[{sizes} + 1], bytes[{arrays} + 1], report[2];
    char *array[{arrays} + 1];
    while (fread(size, 8, {sizes} + 1, stdin) == {sizes} + 1 && fread(bytes, 8, {arrays}, stdin) == {arrays}) {{
        for (int k = 0; k < {arrays}; k++) {{
            array[k] = malloc(bytes[k]);
            if (k < {inputs} && fread(array[k], 1, bytes[k], stdin) != (size_t) bytes[k]) return 2;
        }}
        char *block = malloc({name}_workspace({given}) + 1);
        for (int with = 0; with < 2; with++) {{
            allocations = 0;
            report[0] = {name}({arguments}with ? block + 1 : NULL);
            report[1] = allocations;
            fwrite(report, 8, 2, stdout);
            for (int k = {inputs}; k < {arrays} && !report[0]; k++) fwrite(array[k], 1, bytes[k], stdout);
        }}
        for (int k = 0; k < {arrays}; k++) free(array[k]);
        free(block);
    }}
    return 0;
}}
"""


class Outcome(NamedTuple):
    """Of a call with a workspace. The call without one has given the same status and bits."""

    status: int
    allocations: int
    results: list


def _source(signature):
    passed = [f"size[{k}]" for k in range(len(signature.sizes))]
    given = ", ".join(passed)
    for k, (_, (shape, dtype, _)) in enumerate([*signature.inputs, *signature.outputs]):
        start, by_value = f"({_c_type(dtype)} *) array[{k}]", not shape and k < len(signature.inputs)
        passed += [f"({start})[{part}]" for part in range(len(parts_of(dtype)))] if by_value else [start]
    counts = {"sizes": len(signature.sizes), "inputs": len(signature.inputs)}
    counts["arrays"] = len(signature.inputs) + len(signature.outputs)
    return _PROGRAM.format(name=signature.name, given=given, arguments="".join(f"{x}, " for x in passed), **counts)


def _lapack(file, routines):
    """SciPy's own library, whose symbols have a prefix."""
    if not routines:
        return [file]
    if TRIPLE:
        return [file, "-llapack", "-lblas", "-lgfortran"]
    (path,) = (
        Path(x["filepath"])
        for x in threadpoolctl.threadpool_info()
        if "scipy.libs" in x["filepath"] and "blas" in x["user_api"]
    )
    subprocess.run(
        ["objcopy", *(f"--redefine-sym={name}=scipy_{name}" for name in routines), file, f"{file}.o"], check=True
    )
    return [f"{file}.o", path, f"-Wl,-rpath,{path.parent}"]


def call_from_c(stem, calls):
    """Each call is a list of NumPy arrays, one for each leaf."""
    signature, _, routines, *_ = manifest.read(Path(f"{stem}.o").read_bytes())
    (source := Path(f"{stem}_main.c")).write_text(_source(signature))
    flags = ["-std=c99", *STRICT, "-Wno-type-limits", "-Wl,--wrap=malloc", "-o", f"{stem}.exe"]
    compiler = [f"{TRIPLE}-gcc", "-static"] if TRIPLE else ["cc"]
    subprocess.run([*compiler, source, *_lapack(f"{stem}.o", routines), "-lm", *flags], check=True)
    request, types = b"", []
    for arrays in calls:
        sizes = solve([n for leaf in signature.inputs for n in leaf.type.shape], [n for x in arrays for n in x.shape])
        types.append(
            [np.empty(np.maximum(t.with_sizes(sizes).shape, 0).astype(int), t.dtype) for _, t in signature.outputs]
        )
        words = [*map(sizes.get, signature.sizes), 0, *(x.nbytes for x in (*arrays, *types[-1]))]
        request += np.array(words, np.int64).tobytes() + b"".join(x.tobytes() for x in arrays)
    command = [*RUNNER, f"{stem}.exe"]
    reply = subprocess.run(command, input=request, stdout=subprocess.PIPE, check=True, timeout=300).stdout
    outcomes = []
    for results in types:
        status = int.from_bytes(reply[:8], "little")
        length = 16 + (0 if status else sum(x.nbytes for x in results))
        without, within, reply = reply[:length], reply[length : 2 * length], reply[2 * length :]
        assert without[:8] + without[16:] == within[:8] + within[16:]
        ends = np.cumsum([16] + [x.nbytes for x in results])
        found = [
            np.frombuffer(within[a:b], x.dtype).reshape(x.shape)
            for a, b, x in zip(ends, ends[1:], results, strict=False)
            if not status
        ]
        outcomes.append(Outcome(status, int.from_bytes(within[8:16], "little"), found))
    return outcomes
