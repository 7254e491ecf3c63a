PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint setup

demo: .venv/.installed
	$(BIN)/python train.py demo

test: .venv/.installed-dev lint
	$(BIN)/python -m pytest -n 2 --dist loadgroup

lint: .venv/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

setup: .venv/.installed

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 14) or sys.exit("kinespike needs Python 3.14: make PYTHON=python3.14")'
	$(PYTHON) -m venv .venv

.venv/.installed: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable ".[all]"
	touch $@

# The peers that tests compare with come without their dependencies, which we do not use.
.venv/.installed-dev: .venv/.installed
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable ".[dev]"
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --no-deps neurobench nirtorch norse spikingjelly sweeps
	touch $@
