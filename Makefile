PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet --disable-pip-version-check --no-deps --no-compile
PIN := uv pip compile --quiet --no-header --no-annotate --universal --python-version 3.11 pyproject.toml

# Nothing is compiled at install, so each module must keep its bytecode from its first import.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-real test-chap lint chronos pins

demo: .venv/has-runtime
	$(BIN)/weekahead demo

test: .venv/has-dev
	$(BIN)/pytest -n 2 --dist worksteal -m "not real"

# The tests on the real contests, which skip without them.
test-real: .venv/has-dev
	$(BIN)/pytest -n 2 --dist worksteal -m real

# DHIS2 CHAP needs a newer Python than weekahead does, and has an environment of its own.
# That is inside .venv, which CHAP leaves out when it copies the repository.
CHAP_PYTHON ?= python3.13
test-chap: .venv/has-dev .venv/chap/bin/chap
	CHAP=.venv/chap/bin/chap $(BIN)/pytest tests/test_chap.py

.venv/chap/bin/chap:
	$(CHAP_PYTHON) -m venv .venv/chap
	.venv/chap/bin/python -m pip install --quiet --disable-pip-version-check chap-core==2.5.1 uv

lint: .venv/has-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Adds the model `chronos`. pip resolves PyTorch's own dependencies, which differ from build to build.
chronos: .venv/has-runtime
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --no-compile -c requirements/dev.txt -r requirements/chronos.txt

# Needs uv. Run it after changing the dependencies in pyproject.toml.
pins:
	$(PIN) --extra dev -o requirements/dev.txt
	$(PIN) -c requirements/dev.txt -o requirements/runtime.txt
	$(PIN) --resolution lowest-direct -o requirements/lowest.txt

.venv/pyvenv.cfg:
	@$(PYTHON) -c 'import sys; (3, 11) <= sys.version_info < (3, 15) or sys.exit("Needs Python 3.11 to 3.14: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv || { rm -rf .venv; exit 1; }

.venv/has-%: requirements/%.txt pyproject.toml | .venv/pyvenv.cfg
	$(PIP) -r $<
	$(PIP) -e .
	@touch $@
