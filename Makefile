PYTHON ?= python3
MINUTES ?= 5
BIN := .venv/bin
UNTUNED := env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE
# An older JAX is a rival too, in an environment of its own.
OLD_JAX_PYTHON ?= .venv/old-jax/bin/python
BENCH := $(UNTUNED) $(BIN)/python benchmarks/run.py --old-jax="$(OLD_JAX_PYTHON)"

# A Python that already has JAX's plugin for the card is used as it is, so `make gpu` needs no network.
HAS_PLUGIN := $(if $(filter gpu%,$(MAKECMDGOALS)),$(shell $(PYTHON) -c "import jax_plugins" 2>/dev/null && echo yes))
GPU_SETUP := $(if $(HAS_PLUGIN),,.venv/gpu.installed)
# The tests' workers share the card, so none may reserve its memory.
ON_GPU := $(UNTUNED) JAX_PLATFORMS=cuda,cpu XLA_FLAGS= XLA_PYTHON_CLIENT_PREALLOCATE=false \
	PYTHONPATH="src:$$PYTHONPATH" $(if $(HAS_PLUGIN),$(PYTHON),$(BIN)/python)

.PHONY: demo test lint docs bench bench-quick sweep fuzz gpu gpu-test gpu-bench optax clean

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

bench: .venv/bench.installed $(OLD_JAX_PYTHON)
	$(BENCH)

bench-quick: .venv/bench.installed $(OLD_JAX_PYTHON)
	$(BENCH) --quick

sweep: .venv/test.installed
	$(BIN)/python -m pytest -q -n 2 --full tests/laws/test_laws.py
	$(BIN)/python -m pytest -q -n 2 --full -m sampled
	$(BIN)/python -m pytest -q -n 2 --full -k x32 tests/numpy
	XLA_FLAGS= $(BIN)/python -m pytest -q -n 2 --backend xla tests/laws/test_laws.py tests/backends/xla/test_xla.py
	$(BIN)/python -m pytest -q --full tests/backends/cpu/test_allocation.py tests/dispatch/test_memory.py
	$(BIN)/python scripts/fuzz.py
	$(BIN)/python scripts/accuracy.py

fuzz: .venv/test.installed
	$(BIN)/python scripts/fuzz.py --seconds $$(( $(MINUTES) * 60 ))

gpu: gpu-test gpu-bench

gpu-test: $(GPU_SETUP)
	$(ON_GPU) -c "import polyad; print(polyad.devices('gpu'))"
	$(ON_GPU) -m pytest -q -n auto --maxprocesses 16 --dist worksteal --backend xla tests/backends/xla/test_xla.py tests/laws/test_laws.py

gpu-bench: $(GPU_SETUP)
	$(ON_GPU) benchmarks/run.py --only xla

optax: .venv/test.installed
	$(BIN)/python scripts/library_suites.py optax

clean:
	rm -rf .venv build dist site

$(BIN)/python:
	$(PYTHON) -m venv .venv

# That release has wheels up to Python 3.12. If it cannot be installed, the benchmark goes without it.
.venv/old-jax/bin/python: | $(BIN)/python
	$(PYTHON) -m venv .venv/old-jax
	$@ -m pip install --quiet jax==0.4.31 jaxlib==0.4.31 "numpy<2.2" "scipy<1.15" scikit-learn || rm -r .venv/old-jax

.venv/%.installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	touch $@
