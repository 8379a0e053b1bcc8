PYTHON ?= python3
BIN := .venv/bin

.PHONY: run test slow downloads arm web manual lint

# TensorFlow can use an NVIDIA driver only with the CUDA libraries.
GPU := $(if $(shell command -v nvidia-smi),.venv/installed-gpu)

run: .venv/installed $(GPU)
	$(BIN)/python -m trainers.train --data=sample --output_dir=runs/sample

# Two processes already fill two cores, and more threads only get in each other's way.
IN_PARALLEL := TF_NUM_INTRAOP_THREADS=1 OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses=2 --dist=loadfile --no-loadscope-reorder --ignore=tests/manual --ignore=tests/web

test: .venv/installed-dev
	$(IN_PARALLEL) -m 'not slow and not download'

slow: .venv/installed-dev
	$(IN_PARALLEL) -m 'slow and not download'

downloads: .venv/installed-dev
	$(IN_PARALLEL) -m download

# Emulation is slow, so `make test` skips these.
arm: .venv/installed-dev
	PYTHON=$(BIN)/python .ci/install-arm .venv-arm
	NIN_KERAS_ARM_PYTHON="$(CURDIR)/.venv-arm/python" $(BIN)/pytest tests/tflite/test_arm.py

# Needs Node.js and Chromium.
web: .venv/installed-dev node_modules/.package-lock.json
	node_modules/.bin/tsc
	node_modules/.bin/biome check --error-on-warnings
	$(BIN)/pytest tests/web

manual: .venv/installed-dev
	$(BIN)/pytest tests/manual

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; (3, 11) <= sys.version_info < (3, 15) or sys.exit("nin-keras needs Python 3.11 to 3.14: try make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv

.venv/installed: setup.py | $(BIN)/pip
	$(BIN)/pip install --editable .
	@touch $@

.venv/installed-gpu: setup.py | $(BIN)/pip
	$(BIN)/pip install --editable '.[gpu]'
	@touch $@

.venv/installed-dev: setup.py | $(BIN)/pip
	$(BIN)/pip install --editable '.[dev]'
	@touch $@ .venv/installed

node_modules/.package-lock.json: package-lock.json
	npm ci --ignore-scripts --no-audit --no-fund
