PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test quick full lint benchmark

demo: .venv/demo
	$(BIN)/sparkcube demo

test: .venv/dev
	$(BIN)/pytest tests/quick tests/spark -m "not variant" -n 2 --dist loadfile

quick: .venv/dev
	$(BIN)/pytest tests/quick

full: .venv/full
	$(BIN)/pytest tests/full -n 2 --dist loadfile
	$(BIN)/pytest tests/spark -m variant -n 2

lint: .venv/dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

benchmark: .venv/dev
	$(BIN)/python -m benchmarks.run

# Installs the extra of that name, at the tested versions.
.venv/%: pyproject.toml constraints.txt
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[$*]'
	touch $@
