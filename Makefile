PYTHON ?= python3
VENV := .venv
RUN := $(VENV)/bin/python
NATIVE := $(wildcard rocal_torch/csrc/*/* tests/native/* benchmarks/*.cpp)

.PHONY: demo test lint test-gpu test-install fuzz benchmark format build clean

demo: build
	$(RUN) examples/make_shapes.py build/shapes
	$(RUN) examples/train_resnet.py build/shapes --model resnet18 --size 64 --batch-size 32 \
		--epochs 6 --min-crop 0.5

test: lint
	OMP_NUM_THREADS=1 $(RUN) -m pytest -n auto --maxprocesses=8 --dist=loadfile --no-loadscope-reorder

lint: build
	$(RUN) -m ruff check .
	$(RUN) -m ruff format --check .
	if $(RUN) $(HAS_NEW_NUMPY); then $(RUN) -m mypy; else echo 'mypy skipped: needs NumPy 2.3'; fi
	$(RUN) $(CLANG_FORMAT) --dry-run --Werror $(NATIVE)

# Installs nothing, so that it runs without a network: in our environment if there is one.
test-gpu: RUN := $(if $(wildcard $(VENV)/ready),$(RUN),$(PYTHON))
test-gpu:
	$(RUN) setup.py -q build_ext --inplace
	$(RUN) -m pytest -m gpu --require-gpu

test-install: $(VENV)/ready
	$(RUN) -m pytest tests/test_installing.py

fuzz: build
	scripts/install_fuzz_tools.sh
	PYTHONPATH=.:examples $(RUN) tests/fuzz.py $(FUZZ)

benchmark: build
	$(RUN) benchmarks/run.py $(IMAGES) $(OPTIONS)

format: $(VENV)/ready
	$(RUN) -m ruff check --fix --exit-zero .
	$(RUN) -m ruff format .
	$(RUN) $(CLANG_FORMAT) -i $(NATIVE)

build: $(VENV)/ready
	$(RUN) setup.py -q build_ext --inplace

$(VENV)/ready: pyproject.toml
	$(PYTHON) scripts/make_environment.py $(VENV)
	touch $@

clean:
	rm -rf $(VENV) build rocal_torch/native/*.so

# The package may lie in the environment whose torch we reuse, with its script outside ours.
CLANG_FORMAT := -c 'import clang_format; clang_format.clang_format()'
# Older releases, which are all that Python 3.10 gets, declare other types.
HAS_NEW_NUMPY := -c 'import numpy, sys; sys.exit(numpy.lib.NumpyVersion(numpy.__version__) < "2.3.0")'
