PYTHON ?= python3
BIN := .venv/bin
BENCH := env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE $(BIN)/python benchmarks/run.py

.PHONY: demo test lint docs bench bench-quick sweep optax clean

demo: .venv/demo.installed
	$(BIN)/python examples/digits.py

test: .venv/test.installed
	$(BIN)/python -m pytest -q -n 2

lint: .venv/lint.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/docs.installed
	$(BIN)/mkdocs build --strict

bench: .venv/bench.installed
	$(BENCH)

bench-quick: .venv/bench.installed
	$(BENCH) --quick

sweep: .venv/test.installed
	$(BIN)/python -m pytest -q -n 2 --full tests/test_laws.py
	$(BIN)/python scripts/fuzz.py
	$(BIN)/python scripts/fuzz_notation.py
	$(BIN)/python scripts/accuracy.py

optax: .venv/test.installed
	$(BIN)/python scripts/optax_suite.py

clean:
	rm -rf .venv build dist site

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/%.installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	touch $@
