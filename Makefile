PYTHON ?= python3
MINUTES ?= 5
BIN := .venv/bin
UNTUNED := env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE
# An older JAX is a rival too, in an environment of its own.
OLD_JAX_PYTHON ?= .venv/old-jax/bin/python
BENCH := $(UNTUNED) $(BIN)/python benchmarks/run.py --old-jax="$(OLD_JAX_PYTHON)"
EXPORT_LAWS := $(BIN)/python -m pytest -q -n 2 --every-case tests/laws/test_laws.py -k export_matches_jit

# A Python that already has JAX's plugin for the card is used as it is, so `make gpu` needs no network. What else it
# lacks comes from wheels/, which `make gpu-wheels` fills on another machine, for the Python and platform given here.
GPU_PYTHON ?= 3.12
GPU_PLATFORMS ?= manylinux2014_x86_64 manylinux_2_27_x86_64 manylinux_2_28_x86_64
WHEELS ?= $(shell $(PYTHON) scripts/gpu_needs.py --all)
HAS_PLUGIN := $(if $(filter gpu%,$(MAKECMDGOALS)),$(shell $(PYTHON) -c "import jax_plugins" 2>/dev/null && echo yes))
GPU_SETUP := $(if $(HAS_PLUGIN),,.venv/gpu.installed)
# The tests' workers share the card, so none may reserve its memory.
ON_GPU := $(UNTUNED) JAX_PLATFORMS=cuda,cpu XLA_FLAGS= XLA_PYTHON_CLIENT_PREALLOCATE=false \
	PYTHONPATH="$(CURDIR)/src:$(CURDIR)/build/gpu:$$PYTHONPATH" $(if $(HAS_PLUGIN),$(PYTHON),$(BIN)/python)
GPU_TEST := $(ON_GPU) -m pytest -q -n auto --maxprocesses 16 --dist worksteal --backend xla

.PHONY: demo test lint docs bench bench-quick sweep exports fuzz platforms gpu gpu-ready gpu-test gpu-bench gpu-libraries gpu-wheels optax clean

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
	$(BIN)/python -m pytest -q -n 2 --full -m "sampled or long"
	$(BIN)/python -m pytest -q -n 2 --full -k x32 tests/numpy
	XLA_FLAGS= $(BIN)/python -m pytest -q -n 2 --backend xla --every-case tests/laws/test_laws.py
	$(BIN)/python -m pytest -q -n 2 --full tests/backends/xla
	$(BIN)/python -m pytest -q --full tests/backends/cpu/test_allocation.py tests/dispatch/test_memory.py
	$(BIN)/python scripts/fuzz.py
	$(BIN)/python scripts/accuracy.py

# On Debian this needs valgrind, qemu-user, gfortran-aarch64-linux-gnu and liblapack-dev:arm64.
exports: .venv/test.installed
	$(EXPORT_LAWS) --c-runner "valgrind -q --error-exitcode=9 --leak-check=full --errors-for-leak-kinds=definite"
	$(EXPORT_LAWS) --c-triple aarch64-linux-gnu --c-runner qemu-aarch64

fuzz: .venv/test.installed
	$(BIN)/python scripts/fuzz.py --seconds $$(( $(MINUTES) * 60 ))

platforms: .venv/test.installed
	$(BIN)/python scripts/platforms.py $(ON)

gpu: gpu-ready
	$(MAKE) --keep-going --old-file=gpu-ready gpu-test gpu-bench

gpu-ready: $(GPU_SETUP)
	rm -rf build/gpu
	$(foreach wheel,$(wildcard wheels/*.whl),$(PYTHON) -m zipfile --extract $(wheel) build/gpu &&) true
	$(ON_GPU) scripts/gpu_needs.py
	$(ON_GPU) -c "import polyad; print(polyad.devices('gpu'))"

gpu-test: gpu-ready
	$(GPU_TEST) tests/backends/xla tests/laws/test_laws.py --ignore tests/backends/xla/test_xla_libraries.py \
		-k "not export_matches_jit"

gpu-bench: gpu-ready
	$(ON_GPU) benchmarks/run.py --only xla

gpu-libraries: gpu-ready
	$(GPU_TEST) --full tests/backends/xla/test_xla_libraries.py

gpu-wheels:
	rm -f wheels/*.whl
	$(PYTHON) -m pip download --quiet --dest wheels --only-binary :all: --python-version $(GPU_PYTHON) \
		$(addprefix --platform ,$(GPU_PLATFORMS)) $(WHEELS)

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
