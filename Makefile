PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt --editable

.PHONY: demo test lint bench install

demo: install
	$(BIN)/ppl-models demo

test: install
	$(BIN)/python -m pytest -n 2

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Where these variables are set they hold OpenBLAS to an old kernel, which would distort the timings.
bench: $(VENV)/bench.stamp
	env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE $(BIN)/python -m benchmarks

install: $(VENV)/install.stamp

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

# The stamps keep pip, and so the network, out of every later run.
$(VENV)/install.stamp: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) '.[test,lint]'
	touch $@

$(VENV)/bench.stamp: $(VENV)/install.stamp
	$(INSTALL) '.[bench]'
	touch $@
