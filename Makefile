PYTHON ?= python3
BIN := .venv/bin

.PHONY: install demo test lint docs baselines lowest bench model lock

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
	$(BIN)/python -m tests.import_cycles

# Renews the pages of docs/reference that come from the code.
docs: install
	$(BIN)/python -m docs.generate

# Renews tests/baselines, the pinned incidents of every recording.
baselines: install
	$(BIN)/python -m tests.baselines.renew

# The demo, and a log, on the lowest version of each library that pyproject.toml allows.
lowest: install
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python build/lowest
	$(BIN)/uv pip install --quiet --system-certs --python build/lowest --resolution lowest-direct .
	build/lowest/bin/flowwarden demo
	build/lowest/bin/flowwarden flows src/flowwarden/data/demo/attacked.pcap.zst -o build/lowest/flows.csv
	build/lowest/bin/flowwarden scan build/lowest/flows.csv

bench: install
	$(BIN)/python -m benchmarks $(ONLY)

# Rebuilds the built-in model from the lab's recordings.
model: install
	$(BIN)/python -m lab.build_model

lock: install
	$(BIN)/uv pip compile --quiet --universal --python-version 3.11 --extra dask --extra dev --no-header \
		--no-annotate pyproject.toml --output-file requirements.lock
