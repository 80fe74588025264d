PYTHON ?= python3
BIN := .venv/bin
C_SOURCES := $(wildcard src/leastwise/compiled/c/*.[ch])
BUILD := $(C_SOURCES) build_kernels.py
PLATFORMS ?= manylinux2014_x86_64 manylinux2014_aarch64 macosx_11_0_x86_64 macosx_11_0_arm64 win_amd64

.PHONY: demo test test-long check-c lint format wheels bench bench-quick clean

demo: .venv/.product
	@$(BIN)/leastwise demo

# Idle BLAS threads would spin, on the cores that the other test processes need.
# A file stays in one process, so that its fixtures are made once.
PYTEST := OPENBLAS_THREAD_TIMEOUT=4 PYTHONDONTWRITEBYTECODE= \
	$(BIN)/pytest -q -n auto --maxprocesses 4 --dist loadfile

test: .venv/.kernels
	$(PYTEST) -m 'not long'

test-long: .venv/.kernels
	$(PYTEST) -m long

# The kernels' tests under AddressSanitizer and UndefinedBehaviorSanitizer, by GCC on Linux.
CHECKED := baseline $(if $(filter x86_64,$(shell uname -m)),avx2 avx512)
check-c: .venv/.kernels $(CHECKED:%=.checked/kernels-%.so)
	CHECKED_KERNELS=.checked LD_PRELOAD="$$(gcc -print-file-name=libasan.so)" PYTHONMALLOC=malloc \
		ASAN_OPTIONS=detect_leaks=0 $(BIN)/pytest -q --capture=sys tests/compiled

.checked/kernels-avx2.so: ARCH := -march=x86-64-v3
.checked/kernels-avx512.so: ARCH := -march=x86-64-v4
.checked/kernels-%.so: $(C_SOURCES)
	@mkdir -p $(@D)
	gcc -std=c11 -O1 -g -shared -fPIC $(ARCH) -Wall -Wextra -Wno-unused-parameter -Werror \
		-fsanitize=address,undefined -fno-sanitize-recover=all $(filter %.c,$^) -lm -o $@

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/clang-format --dry-run --Werror $(C_SOURCES)
	$(BIN)/mypy
	$(BIN)/lint-imports

format: .venv/.dev
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .
	$(BIN)/clang-format -i $(C_SOURCES)

wheels: .venv/.dev
	for platform in $(PLATFORMS); do \
		LEASTWISE_PLATFORM=$$platform $(BIN)/hatchling build --target wheel || exit; done

# For example: make bench RACES="narrow parquet"
bench: .venv-bench/.peers
	.venv-bench/bin/python -m benchmarks $(RACES)

bench-quick: .venv-bench/.peers
	.venv-bench/bin/python -m benchmarks --quick $(RACES)

clean:
	rm -rf .venv .venv-bench .checked benchmarks/data dist src/leastwise/compiled/kernels-*

%/bin/python:
	$(PYTHON) -m venv $*

.PRECIOUS: %/bin/python

# Pip compiles what it copies, but an editable install copies nothing of ours.
install = $(@D)/bin/python -m pip install --quiet $(1) && $(@D)/bin/python -m compileall -q src && touch $@

.venv/.product: pyproject.toml $(BUILD) | .venv/bin/python
	$(call install,-e .)

.venv/.dev: pyproject.toml | .venv/bin/python
	$(call install,-e '.[dev]')

.venv/.kernels: $(BUILD) | .venv/.dev
	$(BIN)/python build_kernels.py && touch $@

.venv-bench/.peers: pyproject.toml $(BUILD) benchmarks/requirements.txt | .venv-bench/bin/python
	$(call install,-e '.[dask]' -r benchmarks/requirements.txt)
