# Each target sets up what it needs in .venv. Those that compare with PyTorch install it; demo, build and lint do not.
PYTHON ?= python3
SEED ?= 1
BIN := $(CURDIR)/.venv/bin
export PATH := $(BIN):$(PATH)
PIP := $(BIN)/python -m pip install --quiet --disable-pip-version-check
CMAKE := cmake -G Ninja -DCMAKE_BUILD_TYPE=Release -DPython_EXECUTABLE=$(BIN)/python
CXX_FILES = $(shell find csrc benchmarks src/rushlight/cuda tests/stand_in -name '*.cpp' -o -name '*.h' -o -name '*.cu*')
KERNEL_TESTS = $(patsubst %,tests/test_%.py,pointwise maths reductions optimizer_steps layer_kernels product_kernels recurrent_kernels)

.PHONY: demo build test bench gpu lint format sanitize sanitize-all sanitize-threads fuzz soak installs docs platforms clean

demo: build
	$(BIN)/python -m rushlight examples/train_gpt.py

# The libraries and stubs are put beside the Python source, so that editing Python needs no rebuild.
# It is byte-compiled as pip would do it, since an environment may forbid writing bytecode on import.
build: .venv/has-tools
	@test -f build/release/build.ninja || $(CMAKE) -S . -B build/release $${CMAKE_OPTIONS:-}
	MAKEFLAGS= cmake --build build/release
	@cmake --install build/release --prefix src > /dev/null
	@$(BIN)/python -m compileall -q src

test: build .venv/has-vision
	$(BIN)/python -m pytest -q -n auto --dist worksteal

bench: build .venv/has-clients
	$(BIN)/python benchmarks/run.py --chart docs/speed.svg
	$(BIN)/python benchmarks/programs.py
	$(BIN)/python benchmarks/compiled.py
	$(BIN)/python benchmarks/compiled.py first gelu layer_norm_backward
	$(BIN)/python benchmarks/compiled.py models
	$(BIN)/python benchmarks/footprint.py
	$(BIN)/python benchmarks/page_faults.py
	$(BIN)/python benchmarks/sizes.py --chart docs/add.svg
	$(BIN)/python benchmarks/profiling.py
	$(BIN)/python benchmarks/sparse.py
	$(BIN)/python benchmarks/transforms.py
	$(BIN)/python benchmarks/distributed.py

# The CUDA tests on a real GPU, instead of the stand-in, and then a benchmark beside PyTorch.
gpu: build .venv/has-cuda
	$(BIN)/python -c "import rushlight; print(rushlight.cuda.get_device_name())"
	$(BIN)/python -m pytest -q $(wildcard tests/test_*cuda*.py)
	$(BIN)/python benchmarks/gpu.py

lint: build .venv/has-lint
	ruff check .
	ruff format --check .
	clang-format --dry-run --Werror $(CXX_FILES)
	lint-imports --no-cache
	mypy

format: .venv/has-lint
	ruff check --fix-only .
	ruff format .
	clang-format -i $(CXX_FILES)

# Under AddressSanitizer and UBSan: the core's tests but for the slowest, and then every test.
sanitize: .venv/has-test
	.ci/variant sanitize -n auto --dist worksteal -m core -k "not gradcheck and not decomposition" \
		$$(grep -l mark.core tests/test_*.py | grep -v -e test_product_kernels -e test_devices)

sanitize-all: .venv/has-vision
	.ci/variant sanitize -n auto --dist worksteal

# The threaded tests under ThreadSanitizer.
sanitize-threads: .venv/has-test
	.ci/variant threads -m threaded $$(grep -l mark.threaded tests/test_*.py)

# Long rounds of what `make test` runs briefly.
fuzz: build .venv/has-test
	$(BIN)/python -m tests.fuzzing 10000 $(SEED)
	$(BIN)/python -m tests.wrong_calls $(SEED) 1000

soak: build .venv/has-test
	SOAK=1 $(BIN)/python -m pytest -q -s tests/test_endurance.py

# The sdist, the wheel, a git URL and each extra, in clean environments.
installs:
	.ci/installs

# The manual and the API reference, as a site in build/site.
docs: build .venv/has-test
	$(BIN)/python -m mkdocs build

# Other compilers, Pythons and processors. The script says what each needs.
platforms: .venv/has-test
	for name in clang python3.12 python3.13; do .ci/variant $$name || exit; done
	for name in aarch64 no-avx; do .ci/variant $$name -n auto -k "not halves" $(KERNEL_TESTS) || exit; done

clean:
	rm -rf build src/rushlight/*.so

.venv/has-tools: pyproject.toml
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(PIP) --upgrade "pip>=23.1" cmake ninja "scikit-build-core>=0.11"
	$(PIP) --no-build-isolation --editable . -C wheel.cmake=false -C editable.mode=inplace
	@touch $@

.venv/has-clients .venv/has-cuda: .venv/has-test
.venv/has-test .venv/has-cuda .venv/has-clients .venv/has-lint: .venv/has-%: .venv/has-tools
	$(PIP) --no-build-isolation --editable ".[$*]" -C wheel.cmake=false -C editable.mode=inplace
	@touch $@

# torchvision's binary does not load beside PyTorch's CPU build, and would take transformers down with it. So it has a
# folder of its own, which only its tests put on the path.
.venv/has-vision: .venv/has-clients
	$(PIP) --no-deps --upgrade --target .venv/vision torchvision==0.28.0 timm==1.0.32
	@touch $@
