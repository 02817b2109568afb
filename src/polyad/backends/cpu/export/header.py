"""The C header. Users' text reaches it in two ways: made into an identifier, or escaped in a comment."""

from __future__ import annotations

import re
import textwrap
from collections.abc import Collection, Iterator, Sequence

from polyad.backends.cpu.export.interface import Interface, Leaf, parts_of
from polyad.compiler.target import Target
from polyad.ir.expressions import DType


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


# The keywords of C and C++, and the macros and types in lower case that their usual headers and compilers define.
_RESERVED = _words("""
    alignas alignof and and_eq asm assert auto bitand bitor bool break case catch char class co_await co_return
    co_yield compl complex concept const const_cast consteval constexpr constinit continue contract_assert decltype
    default delete do double dynamic_cast else enum errno explicit export extern false far float for friend goto
    i386 if imaginary inline int interface linux long math_errhandling max min mutable namespace near new noexcept
    noreturn not not_eq nullptr offsetof operator or or_eq pascal private protected public register reinterpret_cast
    requires restrict return short signed sizeof small static static_assert static_cast std stderr stdin stdout
    struct sun switch template this thread_local throw true try typedef typeid typename typeof typeof_unqual union
    unix unsigned using virtual void volatile while xor xor_eq
""")
# A function of such a name would take the place of the C library's, in the whole program.
_MATHS = _words("""
    acos acosh asin asinh atan atan2 atanh cabs carg cbrt ceil cimag conj copysign cos cosh creal drem erf erfc exp
    exp10 exp2 expm1 fabs fdim finite floor fma fmax fmin fmod frexp gamma hypot ilogb isinf isnan j0 j1 jn ldexp
    lgamma log log10 log1p log2 logb lrint lround modf nan nearbyint nextafter pow remainder rint round scalb scalbn
    signbit significand sin sincos sinh sqrt tan tanh tgamma trunc y0 y1 yn
""")
_LIBRARY = _words("""
    BUFSIZ EOF FILE I INFINITY NAN NULL abort abs accept access alarm aligned_alloc alloca asctime at_quick_exit atexit
    atof atoi atol atoll bind bsearch calloc clearerr clock close connect ctime difftime div exit fclose feof ferror
    fflush ffs fgetc fgetpos fgets fopen fork fprintf fputc fputs fread free freopen fscanf fseek fsetpos ftell fwrite
    getc getchar getenv gets gmtime index isalnum isalpha isblank iscntrl isdigit isgraph islower isprint ispunct
    isspace isupper isxdigit kill labs ldiv link listen llabs lldiv localeconv localtime longjmp main malloc mblen
    mbstowcs mbtowc memchr memcmp memcpy memmove memset mktime open pause perror pipe poll printf putc putchar puts
    qsort quick_exit raise rand random read realloc remove rename rewind rindex scanf select send setbuf setjmp
    setlocale setvbuf signal sleep snprintf socket sprintf srand sscanf stat strcat strchr strcmp strcoll strcpy
    strcspn strdup strerror strftime strlen strncat strncmp strncpy strndup strpbrk strrchr strspn strstr strtod strtof
    strtok strtol strtold strtoll strtoul strtoull strxfrm sync system time times tmpfile tmpnam tolower toupper ungetc
    vfprintf vfscanf vprintf vscanf vsnprintf vsprintf vsscanf wait wcstombs wctomb write
""").union([prefix + name + suffix for name in _MATHS for prefix in ("", "c") for suffix in ("", "f", "l")])
_ENDINGS = "_t", "_MAX", "_MIN"
_NUMBERS = {"float64": "double", "float32": "float", "bool": "bool"}


def _may_be_taken(name: str) -> bool:
    """Macros are mostly in capitals, and `I` is one."""
    return (
        name in _RESERVED
        or name.endswith("_t")
        or name == "I"
        or (len(name) > 1 and name.split("_")[0].isupper() and name != name.title())
    )


def check_name(name: object) -> None:
    is_identifier = isinstance(name, str) and re.fullmatch(r"[A-Za-z][A-Za-z0-9]*(_[A-Za-z0-9]+)*", name)
    if not isinstance(name, str) or not is_identifier or name in _RESERVED | _LIBRARY or name.endswith(_ENDINGS):
        reason = "C or its library has taken it" if is_identifier else "it is not a plain identifier"
        raise ValueError(f"export: the C function cannot be called {name!r}, since {reason}. Pass another name=.")


class _Identifiers:
    def __init__(self, taken: Collection[str]) -> None:
        self.taken = set(taken)

    def for_text(self, text: str) -> str:
        stem = "_".join(re.findall(r"[A-Za-z0-9]+", text))[:60].rstrip("_")
        stem = stem if stem[:1].isalpha() else f"arg{stem}"
        choices = (f"{stem}_{k}" if k else stem + "_" * _may_be_taken(stem) for k in range(len(self.taken) + 1))
        self.taken.add(name := next(choice for choice in choices if choice not in self.taken))
        return name


def _comment(text: str) -> str:
    """In ASCII on one line, with nothing that opens or closes a comment, or is a trigraph."""
    return re.sub(
        r"(?<=\*)/|/(?=\*)|\?(?=\?)", lambda found: f"\\x{ord(found[0]):02x}", text.encode("unicode_escape").decode()
    )


def _c_type(dtype: DType) -> str:
    name = parts_of(dtype)[0].name
    return _NUMBERS.get(name, f"{name}_t")


def _described(leaf: Leaf) -> str:
    dtype, parts = leaf.type.dtype, parts_of(leaf.type.dtype)
    form = ", as real and imaginary parts" if len(parts) == 2 else ", as its bits" if parts != [dtype] else ""
    return f"{leaf.name}: {dtype}{list(leaf.type.shape)}{form}"


def _parameters(signature: Interface) -> Iterator[tuple[str, str, str]]:
    """The type, name and meaning of each."""
    outputs = [f"out{k}" for k in range(len(signature.outputs))]
    names = _Identifiers([*outputs, "workspace"])
    for size in signature.sizes:
        yield "int64_t ", names.for_text(size.name), f"the size {size}"
    for leaf in signature.inputs:
        number = _c_type(leaf.type.dtype)
        if leaf.type.shape:
            yield f"const {number} *", names.for_text(leaf.name), _described(leaf)
            continue
        for part in (" re", " im") if leaf.type.kind == "c" else ("",):
            yield f"{number} ", names.for_text(leaf.name + part), _described(leaf)
    for leaf, name in zip(signature.outputs, outputs, strict=True):
        yield f"{_c_type(leaf.type.dtype)} *", name, _described(leaf)


def _block(*paragraphs: str | Sequence[str]) -> str:
    """A comment. A paragraph is wrapped, and a list of lines is indented."""
    parts = [textwrap.wrap(p, 110) if isinstance(p, str) else [f"    {line}" for line in p] for p in paragraphs if p]
    lines = [line for part in parts for line in (*part, "")][:-1]
    return "\n".join(["/*", *(f" * {_comment(line)}".rstrip() for line in lines), " */"])


def header(signature: Interface, target: Target, routines: Collection[str], depends_on_data: bool) -> str:
    name, parameters = signature.name, list(_parameters(signature))
    declared = [type + identifier for type, identifier, _ in parameters]
    width = max((len(identifier) for _, identifier, _ in parameters), default=0)
    libraries = f"BLAS and LAPACK, with integers of 32 or 64 bits, for {', '.join(sorted(routines))}, and with "
    allocating = (
        "Some needs depend on the data, and for those a call uses malloc, even with a workspace."
        if depends_on_data
        else "With one, a call allocates nothing."
    )
    opening = _block(
        f"Exported by polyad for {target.triple}, CPU {target.cpu}.", f"Link with {libraries * bool(routines)}-lm."
    )
    usage = _block(
        "Arrays are contiguous and in row-major order.",
        [f"{identifier:{width}}  {meaning}" for _, identifier, meaning in parameters],
        "The sizes must meet these conditions:" * bool(signature.guards),
        list(map(str, signature.guards)),
        f"The workspace is NULL, or has {name}_workspace() bytes at any alignment. {allocating} Any number of threads "
        "may call at once, each with its own.",
        f"The result is 0, or a status for {name}_error(). Then no output has been written.",
    )
    arguments = ", ".join([*declared, "void *workspace"])
    arguments = arguments if len(name + arguments) < 110 else "\n    " + arguments.replace(", ", ",\n    ")
    sizes = ", ".join(declared[: len(signature.sizes)]) or "void"
    return f"""\
{opening}
#ifndef POLYAD_EXPORT_{name}_H
#define POLYAD_EXPORT_{name}_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {{
#endif

{usage}
int {name}({arguments});

/* The bytes of a workspace for these sizes, or 0 if they are bad. */
size_t {name}_workspace({sizes});

/* A status in words. The string is static. */
const char *{name}_error(int status);

#ifdef __cplusplus
}}
#endif

#endif
"""
