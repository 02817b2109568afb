"""The README and the pages of the manual: their code runs and prints what they show, and the reference is complete."""

import contextlib
import doctest
import io
import multiprocessing
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
README, DOCS = ROOT / "README.md", sorted(ROOT.glob("docs/*.md"))
# A block of text straight after a block of code is what that code prints. In it, "..." stands for anything.
SAMPLE = re.compile(r"^```python\n(?P<code>(?:.*\n)*?)```\n(?:\n```text\n(?P<shown>(?:.*\n)*?)```\n)?", re.MULTILINE)


def run_samples(page):
    text, namespace = page.read_text(), {"__name__": "__main__"}
    for sample in SAMPLE.finditer(text):
        above = text.count("\n", 0, sample.start("code"))  # So that an error names the page's own line.
        with contextlib.redirect_stdout(io.StringIO()) as output:
            exec(compile("\n" * above + sample["code"], page, "exec"), namespace)
        shown, printed = sample["shown"], output.getvalue()
        matches = shown is None or doctest.OutputChecker().check_output(shown, printed, doctest.ELLIPSIS)
        assert matches, f"{page.name}:{above + 1} shows\n{shown}but prints\n{printed}"


def run_apart(page):
    """A page may change settings or stand in for JAX, so each has a process. Forking it saves the imports."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["polyad", "pytest", "scipy.linalg", "scipy.special"])
    with context.Pool(1) as pool:
        pool.apply_async(run_samples, [page]).get(timeout=120)


@pytest.mark.parametrize("page", [p for p in [README, *DOCS] if "```python" in p.read_text()], ids=lambda p: p.name)
def test_the_code_on_a_page_runs_and_prints_what_is_shown(page):
    assert len(SAMPLE.findall(page.read_text())) == page.read_text().count("```python")
    run_apart(page)


def test_wrong_output_is_noticed(tmp_path):
    (page := tmp_path / "page.md").write_text("```python\nx = 1\n```\n\n```python\nprint(x)\n```\n\n```text\n2\n```\n")
    with pytest.raises(AssertionError, match=r"page.md:6 shows\s+2\s+but prints\s+1"):
        run_samples(page)


def test_the_readme_links_to_every_page_and_to_nothing_that_is_missing():
    targets = {ROOT / target for target in re.findall(r"\]\((?!http)([^)#]+)", README.read_text())}
    assert targets >= set(DOCS)
    assert [target for target in targets if not target.exists()] == []


def test_the_reference_describes_every_public_name(tmp_path):
    subprocess.run([sys.executable, "-m", "mkdocs", "build", "--strict", "-q", "-d", tmp_path], cwd=ROOT, check=True)
    entries = {}
    for page in tmp_path.glob("reference/*.html"):
        body = page.read_text().partition('role="main"')[2].partition("</div>")[0]
        found = re.findall(r"<h2[^>]*><code>(\w+)</code></h2>(.*?)(?=<h2|\Z)", body, re.DOTALL)
        entries |= {f"{page.stem}.{name}": re.sub("<.*?>", "", html).strip() for name, html in found}
    assert entries["polyad.numpy.hypot"] == "hypot(x, y, /)\nsqrt(x*x + y*y), without overflow on the way."
    assert {"polyad.jit", "polyad.lax.linalg.svd", "polyad.scipy.stats.norm", "polyad.te.compute"} <= entries.keys()
    only_a_signature = lambda name, text: re.fullmatch(rf"({name.rpartition('.')[2]}\(.*\))?", text)
    assert [name for name, text in entries.items() if only_a_signature(name, text)] == []
