PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo run test lint bench

demo: .venv/installed
	$(BIN)/ddms demo

run: .venv/installed
	$(BIN)/ddms serve $(ARGS)

test: .venv/installed-dev
	$(BIN)/pytest --numprocesses 4 --dist worksteal $(ARGS)

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/installed-dev
	$(BIN)/python -m tests.benchmarks $(ARGS)

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml constraints.lock | $(BIN)/python
	$(BIN)/pip install --quiet --constraint constraints.lock --editable .
	touch $@

.venv/installed-dev: pyproject.toml constraints.lock | $(BIN)/python
	$(BIN)/pip install --quiet --constraint constraints.lock --editable '.[dev]'
	touch $@ .venv/installed
