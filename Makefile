PYTHON ?= python3
MINUTES ?= 5
BIN := .venv/bin
BENCH := env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE $(BIN)/python benchmarks/run.py
ON_GPU := JAX_PLATFORMS=cuda,cpu XLA_FLAGS=

.PHONY: demo test lint docs bench bench-quick sweep fuzz gpu optax clean

demo: .venv/demo.installed
	$(BIN)/python examples/digits.py

test: .venv/test.installed
	$(BIN)/python -m compileall -q src
	$(BIN)/python -m pytest -q -n 2 --dist worksteal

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
	$(BIN)/python -m pytest -q -n 2 --full -m sampled
	XLA_FLAGS= $(BIN)/python -m pytest -q -n 2 --backend xla tests/test_laws.py tests/test_xla.py
	$(BIN)/python -m pytest -q --full tests/test_allocation.py tests/test_memory.py
	$(BIN)/python scripts/fuzz.py
	$(BIN)/python scripts/accuracy.py

fuzz: .venv/test.installed
	$(BIN)/python scripts/fuzz.py --seconds $$(( $(MINUTES) * 60 ))

gpu: .venv/bench.installed
	$(BIN)/python -m pip install --quiet "jax[cuda12]==0.10.2"
	$(ON_GPU) $(BIN)/python -c "import polyad; print(polyad.devices('gpu'))"
	$(ON_GPU) $(BIN)/python -m pytest -q --backend xla tests/test_laws.py tests/test_xla.py
	$(ON_GPU) $(BENCH) --only xla

optax: .venv/test.installed
	$(BIN)/python scripts/optax_suite.py

clean:
	rm -rf .venv build dist site

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/%.installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	touch $@
