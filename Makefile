PYTHON ?= python3
READERS ?= aiger blif bench pla verilog table compressed_table spreadsheet pla_examples dump rows \
	level_rows levels result_sheet combinations replies model categorical_model journal session
BIN := .venv/bin

.PHONY: demo test lint pytest test-slow test-package test-release fuzz bench peers

demo: .venv/has-package
	mkdir -p build
	$(BIN)/walshlearn learn examples/boiler.blif -o build/boiler.json
	$(BIN)/walshlearn show build/boiler.json --output burner --top 4
	$(BIN)/walshlearn report build/boiler.json -o build/boiler.html
	$(BIN)/walshlearn export build/boiler.json build/boiler.v
	$(BIN)/walshlearn export build/boiler.json build/boiler.blif
	$(BIN)/walshlearn check build/boiler.json build/boiler.blif
	$(BIN)/walshlearn check build/boiler.json examples/boiler.blif

test: lint pytest

lint: .venv/has-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

pytest: .venv/has-dev
	$(BIN)/python -m compileall -q src
	OPENBLAS_NUM_THREADS=1 $(BIN)/pytest -q -n 2 --dist worksteal -m "not slow"

test-slow: .venv/has-dev
	OPENBLAS_NUM_THREADS=1 $(BIN)/pytest -q -n 2 --dist worksteal -m slow

test-package:
	PYTHON=$(PYTHON) tests/package.sh

test-release:
	PYTHON=$(PYTHON) tests/package.sh --pages

fuzz: .venv/has-fuzz
	for reader in $(READERS); do $(BIN)/python -m tests.fuzzing $$reader || exit; done

bench: .venv/has-bench
	$(BIN)/python -m benchmarks

peers: .venv-peers/ready
	.venv-peers/bin/python -m benchmarks.peers

.venv-peers/ready: benchmarks/peers/requirements.txt
	$(PYTHON) -m venv .venv-peers
	.venv-peers/bin/pip install -q -e . -r $<
	touch $@

.venv/has-package: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -q -e .
	touch $@

.venv/has-dev .venv/has-fuzz .venv/has-bench: .venv/has-%: .venv/has-package
	$(BIN)/pip install -q -e ".[$*]"
	touch $@
