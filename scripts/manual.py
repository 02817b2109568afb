"""MkDocs hooks, which add two kinds of page to docs/: the reference, and the other files that pages link to.

The reference is read from the imported package, since many public functions are made by a call and have no `def`.
It has a page for `polyad` and for each module that an `__all__` leads to.
"""

import enum
import inspect
import re
from pathlib import Path

import numpy as np
from mkdocs.structure.files import File

import polyad
import polyad.numpy as pnp

ROOT = Path(__file__).resolve().parents[1]
SOURCE_LINK = re.compile(r"\]\(\.\./([\w/]+\.(?:py|c))\)")
README_LINK = re.compile(r"\]\(\.\./(\w+)/README\.md\)")


def namespaces(module=polyad):
    yield module
    for name in sorted(module.__all__):
        if inspect.ismodule(member := getattr(module, name)):
            yield from namespaces(member)


def prose(docstring):
    """Docstrings quote code in backticks or indent it. Elsewhere, `x*y` and `a<b` are text and not markup."""
    pattern = r"(`[^`]*`|^    .*$)|[*_<\[]"
    escaped = lambda found: found[1] or ("&lt;" if found[0] == "<" else "\\" + found[0])
    return re.sub(pattern, escaped, inspect.cleandoc(docstring or ""), flags=re.MULTILINE)


class Verbatim(str):
    __repr__ = str.__str__


def call(name, function, method=False):
    """The signature, without annotations and `self`."""
    shown = lambda default: Verbatim(default.__name__) if hasattr(default, "__name__") else default
    parameters = [
        p.replace(annotation=p.empty, default=p.default if p.default is p.empty else shown(p.default))
        for p in inspect.signature(function).parameters.values()
    ]
    return f"{name}{inspect.Signature(parameters[method:])}"


def is_ours(x):
    return (getattr(x, "__module__", None) or "").startswith("polyad")


def members(cls):
    for name, member in inspect.getmembers_static(cls):
        function = getattr(member, "__func__", member)
        if name.startswith("_"):
            continue
        if inspect.isfunction(function):
            head = call(name, function, method=not isinstance(member, staticmethod))
        elif isinstance(member, property):
            head = name
        else:
            continue
        yield f"- `.{head}` " + prose(inspect.getdoc(function)).split("\n\n")[0].replace("\n", " ")


def described(name, x):
    """The paragraphs of one entry."""
    if inspect.ismodule(x):
        return [f"The module [{x.__name__}]({x.__name__}.md)."]
    if not is_ours(x) and not is_ours(type(x)):
        if hasattr(x, "__name__"):
            return [f"The same as `{x.__module__}.{x.__name__}`."]
        return [f"The same as `numpy.{name}`." if x is getattr(np, name, ...) else f"`{x!r}`"]
    if isinstance(x, enum.EnumType):
        return [prose(x.__doc__), f"One of {', '.join(f'`{key}`' for key in x.__members__)}."]
    if inspect.isfunction(x) or isinstance(x, pnp.ufunc):
        return [f"`{call(name, x)}`", prose(x.__doc__)]
    if inspect.isclass(x):
        head = f"`{call(name, x)}`" if is_ours(x.__init__) or hasattr(x, "_fields") else ""
        return [head, prose(x.__doc__ or type(x).__doc__), "\n".join(members(x))]
    return [f"`{x!r}`" if is_ours(type(x).__repr__) else "", prose(x.__doc__), "\n".join(members(type(x)))]


def reference(module):
    names = sorted(module.__all__, key=str.lower)
    entries = [part for name in names for part in [f"## `{name}`", *described(name, getattr(module, name))]]
    return "\n\n".join([f"# {module.__name__}", prose(module.__doc__), *entries])


def on_config(config):
    config.nav.append({"Reference": [f"reference/{module.__name__}.md" for module in namespaces()]})


def on_files(files, config):
    pages = {f"reference/{module.__name__}.md": reference(module) for module in namespaces()}
    for page in files.documentation_pages():
        for path in SOURCE_LINK.findall(page.content_string):
            pages[f"source/{path}.md"] = f"# `{path}`\n\n````{Path(path).suffix[1:]}\n{(ROOT / path).read_text()}````"
        for folder in README_LINK.findall(page.content_string):
            pages[f"source/{folder}.md"] = (ROOT / folder / "README.md").read_text().replace("](../docs/", "](../")
    for uri, content in pages.items():
        files.append(File.generated(config, uri, content=content))


def on_page_markdown(markdown, **_):
    return README_LINK.sub(r"](source/\1.md)", SOURCE_LINK.sub(r"](source/\1.md)", markdown))
