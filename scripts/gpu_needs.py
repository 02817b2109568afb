"""Says which of the packages that `make gpu` needs this Python lacks, and how to bring them without a network.

With --all, it lists those that a machine with JAX may lack, as arguments for pip.
"""

import importlib.metadata
import importlib.util
import sys
import tomllib
from pathlib import Path

PROJECT = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())["project"]
# JAX needs these too, and another version of one might not suit it.
WITH_JAX = "ml_dtypes", "numpy", "opt_einsum", "scipy"
FOR_TESTS = "mpmath", "pytest"
NEEDS = PROJECT["dependencies"] + [x for x in PROJECT["optional-dependencies"]["test"] if x.startswith(FOR_TESTS)]
PORTABLE = [need for need in NEEDS if not need.startswith(WITH_JAX)]


def lacking():
    if not importlib.util.find_spec("packaging"):  # It comes with pytest.
        return PORTABLE
    from packaging.requirements import Requirement

    def is_met(need):
        found = next(iter(importlib.metadata.distributions(name=need.name)), None)
        return found is not None and need.specifier.contains(found.version, prereleases=True)

    needs = {text: Requirement(text) for text in NEEDS + PROJECT["optional-dependencies"]["xla"]}
    return [text for text, need in needs.items() if (not need.marker or need.marker.evaluate()) and not is_met(need)]


def as_arguments(needs):
    return " ".join(f"'{need}'" for need in needs)


if __name__ == "__main__":
    if sys.argv[1:] == ["--all"]:
        print(as_arguments(PORTABLE))
    elif needs := lacking():
        for need in needs:
            if need.startswith("jaxlib"):  # Another one alone would not suit the JAX and the plugin that are there.
                sys.exit(f"{sys.executable} needs {need}. Install that version of JAX, with its plugin for the card.")
        version = "{}.{}".format(*sys.version_info)
        sys.exit(
            f"{sys.executable} lacks {', '.join(needs)}. On a machine with a network, run\n\n"
            f'    make gpu-wheels GPU_PYTHON={version} WHEELS="{as_arguments(needs)}"\n\n'
            "and copy the folder wheels/ here."
        )
