PYTHON ?= python3
BIN := .venv/bin

.PHONY: install demo test faults lint bench

install: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@

demo: install
	$(BIN)/nextbuy demo

test: install
	$(BIN)/pytest --numprocesses 2 --dist loadfile

faults: install
	FAULTS=full $(BIN)/pytest --capture=no tests/faults

lint: install
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: install
	$(BIN)/python -m benchmarks $(ARGS)
