PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt --editable
LOWEST := .venv-lowest
RSCRIPT := .venv-r/bin/Rscript

.PHONY: demo test test-slow test-long test-lowest docs lint bench install

demo: install
	$(BIN)/ppl-models demo

test: install
	$(BIN)/python -m pytest -n 2 -m 'not slow and not long'

test-slow: install
	$(BIN)/python -m pytest -n 2 -m 'slow and not long'

test-long: install
	$(BIN)/python -m pytest -n 2 -m long

test-lowest: $(LOWEST)/install.stamp
	$(LOWEST)/bin/python -m pytest -n 2 -m 'not slow and not long'

docs: install
	$(BIN)/python tests/test_docs.py
	$(BIN)/ppl-models demo --quiet --force
	cp demo-results/aspect-bernoulli/picture.png docs/demo.png

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Where these variables are set they hold OpenBLAS to an old kernel, which would distort the timings.
bench: $(VENV)/bench.stamp $(RSCRIPT)
	env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE RSCRIPT=$(RSCRIPT) $(BIN)/python -m benchmarks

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

# Each "name>=version" of pyproject.toml becomes a pin. What those packages need in turn is left to pip.
$(LOWEST)/install.stamp: pyproject.toml
	$(PYTHON) -m venv --clear $(LOWEST)
	sed -nE '/^(dependencies|dask) =/,/]$$/s/.*"([a-z0-9-]+)[^">]*>=([0-9.]+)".*/\1==\2/p' $< > $(LOWEST)/pins.txt
	$(LOWEST)/bin/python -m pip install --quiet --constraint $(LOWEST)/pins.txt --editable '.[test]'
	touch $@

$(RSCRIPT):
	micromamba create --yes --quiet --prefix $(CURDIR)/.venv-r --channel conda-forge r-base r-hmsc
