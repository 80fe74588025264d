PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint format bench bench-quick clean

demo: .venv/.product
	@$(BIN)/leastwise demo

# Idle BLAS threads would spin, on the cores that the other test processes need.
test: .venv/.dev
	OPENBLAS_THREAD_TIMEOUT=4 $(BIN)/pytest -q -n auto --maxprocesses 4 --dist loadgroup

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

format: .venv/.dev
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .

# For example: make bench RACES="narrow parquet"
bench: .venv-bench/.peers
	.venv-bench/bin/python -m benchmarks $(RACES)

bench-quick: .venv-bench/.peers
	.venv-bench/bin/python -m benchmarks --quick $(RACES)

clean:
	rm -rf .venv .venv-bench benchmarks/data dist

%/bin/python:
	$(PYTHON) -m venv $*

.PRECIOUS: %/bin/python

# Pip compiles what it copies, but an editable install copies nothing of ours.
install = $(@D)/bin/python -m pip install --quiet $(1) && $(@D)/bin/python -m compileall -q src && touch $@

.venv/.product: pyproject.toml | .venv/bin/python
	$(call install,-e .)

.venv/.dev: pyproject.toml | .venv/bin/python
	$(call install,-e '.[dev]')

.venv-bench/.peers: pyproject.toml benchmarks/requirements.txt | .venv-bench/bin/python
	$(call install,-e '.[dask]' -r benchmarks/requirements.txt)
