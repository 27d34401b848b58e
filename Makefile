PYTHON ?= python3
BIN := .venv/bin

.PHONY: install demo test lint bench model lock

install: .venv/installed

.venv/installed: pyproject.toml requirements.lock
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --requirement requirements.lock
	$(BIN)/python -m pip install --quiet --no-deps --editable .
	touch $@

demo: install
	$(BIN)/flowwarden demo

test: install
	$(BIN)/pytest --numprocesses 2 --dist loadfile

lint: install
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: install
	$(BIN)/python -m benchmarks $(ONLY)

# Rebuilds the built-in model from the lab's recordings.
model: install
	$(BIN)/python -m lab.build_model

# Needs uv.
lock:
	uv pip compile --quiet --universal --python-version 3.11 --extra dask --extra dev --no-header \
		--no-annotate pyproject.toml --output-file requirements.lock
