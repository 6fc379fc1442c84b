# Each target sets up what it needs in .venv. Only test, bench and sanitize install PyTorch.
PYTHON ?= python3
BIN := $(CURDIR)/.venv/bin
export PATH := $(BIN):$(PATH)
PIP := $(BIN)/python -m pip install --quiet --disable-pip-version-check
CMAKE := cmake -G Ninja -DCMAKE_BUILD_TYPE=Release -DPython_EXECUTABLE=$(BIN)/python
CXX_FILES = $(shell find csrc benchmarks -name '*.cpp' -o -name '*.h')

.PHONY: demo build test bench lint format sanitize clean

demo: build
	$(BIN)/python -m rushlight examples/train_gpt.py

# The libraries and stubs are put beside the Python source, so that editing Python needs no rebuild.
# It is byte-compiled as pip would do it, since an environment may forbid writing bytecode on import.
build: .venv/has-tools
	@test -f build/release/build.ninja || $(CMAKE) -S . -B build/release
	cmake --build build/release
	@cmake --install build/release --prefix src > /dev/null
	@$(BIN)/python -m compileall -q src

test: build .venv/has-vision
	$(BIN)/python -m pytest -q -n auto

bench: build .venv/has-clients
	$(BIN)/python benchmarks/run.py --chart docs/speed.svg
	$(BIN)/python benchmarks/programs.py
	$(BIN)/python benchmarks/footprint.py

lint: build .venv/has-lint
	ruff check .
	ruff format --check .
	clang-format --dry-run --Werror $(CXX_FILES)
	mypy

format: .venv/has-lint
	ruff check --fix-only .
	ruff format .
	clang-format -i $(CXX_FILES)

# The core's tests under AddressSanitizer and UBSan, on a copy of the package built for the baseline instruction set.
sanitize: .venv/has-test
	$(CMAKE) -S . -B build/sanitize -DRUSHLIGHT_SANITIZE=ON -DRUSHLIGHT_ISAS=baseline
	cmake --build build/sanitize
	rm -rf build/sanitize/site && mkdir build/sanitize/site && cp -R src/rushlight build/sanitize/site
	rm -f build/sanitize/site/rushlight/*.so
	cmake --install build/sanitize --prefix build/sanitize/site > /dev/null
	$(BIN)/python -m compileall -q build/sanitize/site
	PYTHONPATH=$(CURDIR)/build/sanitize/site PYTHONMALLOC=malloc \
	  LD_PRELOAD="$$($(CXX) -print-file-name=libasan.so) $$($(CXX) -print-file-name=libstdc++.so)" \
	  ASAN_OPTIONS=detect_leaks=0:allocator_may_return_null=1 UBSAN_OPTIONS=print_stacktrace=1 \
	  $(BIN)/python -m pytest -q -n auto -m core --capture=sys

clean:
	rm -rf build src/rushlight/*.so

.venv/has-tools: pyproject.toml
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(PIP) --upgrade "pip>=23.1" cmake ninja "scikit-build-core>=0.11"
	$(PIP) --no-build-isolation --editable . -C wheel.cmake=false -C editable.mode=inplace
	@touch $@

.venv/has-clients: .venv/has-test
.venv/has-test .venv/has-clients .venv/has-lint: .venv/has-%: .venv/has-tools
	$(PIP) --no-build-isolation --editable ".[$*]" -C wheel.cmake=false -C editable.mode=inplace
	@touch $@

# torchvision's binary does not load beside PyTorch's CPU build, and would take transformers down with it. So it has a
# folder of its own, which only its tests put on the path.
.venv/has-vision: .venv/has-clients
	$(PIP) --no-deps --upgrade --target .venv/vision torchvision==0.28.0 timm==1.0.32
	@touch $@
