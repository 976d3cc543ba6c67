PYTHON ?= python3
MODEL ?= ibm-granite/granite-3.1-1b-a400m-instruct
# Where llama.cpp and its GGUF files are built: 5 GB, and about 15 minutes, once.
PEER ?= $(HOME)/.cache/ouzel/peer
# Where the twins of large models are built: 31 GB stay there, and up to 33 more come and go.
TWINS ?= $(HOME)/.cache/ouzel/twins
# A folder that holds the config.json of each release as NAME.config.json.
PUBLISHED ?= $(or $(OUZEL_PUBLISHED),$(HOME)/.cache/ouzel/published)
# Where Mesa's Vulkan for the CPU is installed, with Khronos's tools: 400 MB, once.
LAVAPIPE ?= $(or $(OUZEL_LAVAPIPE),$(HOME)/.cache/ouzel/lavapipe)
# How many processes run the tests. Each may take a few GB.
WORKERS ?= 2
# The instruction sets that the sanitizers check.
SETS ?= auto

export PATH := $(CURDIR)/.venv/bin:$(PATH)
# The tests import a small part of torch and transformers, which is compiled when first used.
unexport PYTHONDONTWRITEBYTECODE
# The other benchmarks are of the CPU, where the device `auto` would take a GPU.
bench bench-parts replay accuracy footprint budgets agreement serving plans families \
	batches speculation bench-start bench-threads: \
	export OUZEL_GPUS :=
BIN := .venv/bin
CXX_FILES := $(shell find native benchmarks tests src -name '*.h' -o -name '*.cpp' -o -name '*.cu' -o -name '*.cuh')
INSTALL := $(BIN)/pip install -q --no-build-isolation -Cbuild-dir=build/module -e

.PHONY: run test test-all sanitize lint format bench bench-parts replay accuracy footprint \
	budgets agreement serving plans families batches speculation peer bench-gpu test-gpu \
	bench-start bench-threads bench-arm bench-offload shaders lavapipe

run: .venv/built
	$(BIN)/ouzel run $(MODEL) "What is the capital of Norway?" --memory 1GiB --temperature 0 < /dev/null

test: .venv/dev lavapipe
	$(BIN)/python -m compileall -q src  # once, for the many processes that the tests start
	OUZEL_LAVAPIPE=$(LAVAPIPE) $(BIN)/pytest -n $(WORKERS)

test-all: lint peer lavapipe .venv/templates .venv/cuda .venv/ray .venv/shaders
	$(MAKE) -j2 types-win32 types-darwin sanitize-address,undefined sanitize-thread
	$(BIN)/python -m compileall -q src
	OUZEL_PEER=$(PEER) OUZEL_LAVAPIPE=$(LAVAPIPE) $(BIN)/pytest -n $(WORKERS) --no-loadscope-reorder -m ""

types-%:
	$(BIN)/mypy --platform $* --cache-dir .mypy_cache/$*

# On a real GPU, which other runs of the tests leave alone.
test-gpu: .venv/cuda
	OUZEL_TEST_GPU=real $(BIN)/pytest -n $(WORKERS) -m "" -k "cuda or gpu or offload"

sanitize: sanitize-address,undefined

sanitize-%: .venv/tools
	$(BIN)/cmake -S . -B build/$@ -G Ninja -DOUZEL_TESTS=ON -DOUZEL_SANITIZE=$* \
		-DOUZEL_INSTRUCTION_SETS='$(SETS)' -DPython_EXECUTABLE=$(CURDIR)/$(BIN)/python --log-level=WARNING \
		-DCMAKE_CXX_COMPILER_LAUNCHER='$(CMAKE_CXX_COMPILER_LAUNCHER)'
	$(BIN)/cmake --build build/$@
	$(BIN)/ctest --test-dir build/$@ --output-on-failure

lint: .venv/dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/python -m nanobind.stubgen -q -m ouzel._native -o src/ouzel/_native.pyi
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo
	@$(BIN)/clang-format --dry-run --Werror $(CXX_FILES)

format: .venv/dev
	$(BIN)/ruff format
	@$(BIN)/clang-format -i $(CXX_FILES)

bench: .venv/dev peer
	$(BIN)/python -m benchmarks.speed $(PEER) $(TWINS) $(ARGS)

bench-parts: .venv/dev peer
	$(BIN)/python -m benchmarks.prefetch $(PEER)
	$(BIN)/python -m benchmarks.kernels
	$(BIN)/python -m benchmarks.mixers
	$(BIN)/python -m benchmarks.sampling
	$(BIN)/python -m benchmarks.tokenizing $(PEER)
	$(BIN)/python -m benchmarks.interrupt

bench-start: .venv/dev peer
	$(BIN)/python -m benchmarks.starting $(PEER) $(TWINS)

bench-threads: .venv/dev peer
	$(BIN)/python -m benchmarks.threads $(PEER)/granite-Q4_K_M.gguf $(ARGS)

bench-arm: .venv/dev peer
	$(BIN)/python -m benchmarks.arm $(PEER) $(ARGS)

replay: .venv/dev peer
	$(BIN)/python -m benchmarks.replay $(PEER) $(ARGS)

accuracy: .venv/dev peer
	$(BIN)/python -m benchmarks.accuracy $(PEER) $(ARGS)

footprint: .venv/built peer
	$(BIN)/python -m benchmarks.memory $(PEER)

budgets: .venv/dev peer
	$(BIN)/python -m benchmarks.budgets $(PEER) $(TWINS) $(ARGS)

agreement: .venv/dev peer
	$(BIN)/python -m benchmarks.agreement $(PEER) $(TWINS) $(ARGS)

serving: .venv/dev peer
	$(BIN)/python -m benchmarks.serving $(PEER) $(ARGS)

plans: .venv/dev peer
	$(BIN)/python -m benchmarks.plan $(PEER) $(TWINS) $(ARGS)

families: .venv/dev
	$(BIN)/python -m benchmarks.families $(PUBLISHED) $(TWINS) $(ARGS)

batches: .venv/dev peer
	$(BIN)/python -m benchmarks.batches $(PEER) $(TWINS) $(ARGS)

speculation: .venv/dev peer
	$(BIN)/python -m benchmarks.speculation $(PEER) $(ARGS)

bench-gpu: .venv/cuda
	$(BIN)/python -m benchmarks.gpu $(TWINS) $(ARGS)

bench-offload: .venv/dev
	$(BIN)/python -m benchmarks.offload $(TWINS) $(ARGS)

shaders: .venv/shaders
	$(BIN)/python native/offload/shaders/compile.py src/ouzel/backends/offload/shaders

peer:
	benchmarks/peer $(PEER)

# Without Linux, micromamba or a network, the tests that need it are skipped.
lavapipe:
	-@if [ ! -e $(LAVAPIPE) ] && [ "$$(uname)" = Linux ] && command -v micromamba > /dev/null; then \
		micromamba create -q -y -p $(abspath $(LAVAPIPE)) --override-channels -c conda-forge mesa-lavapipe=26 \
			libvulkan-loader libvulkan-headers spirv-tools vulkan-validation-layers \
		|| rm -rf $(LAVAPIPE); \
	fi

.venv/tools: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -q cmake 'gguf>=0.19' nanobind ninja scikit-build-core
	@touch $@

.venv/built: .venv/tools pyproject.toml CMakeLists.txt $(wildcard native/*/*.cmake native/*/*.py) $(filter-out native/tests/%,$(filter native/%,$(CXX_FILES)))
	$(INSTALL) .
	@touch $@

.venv/dev: .venv/built
	$(INSTALL) '.[dev]' --no-compile
	@touch $@

.venv/cuda .venv/ray .venv/shaders: .venv/dev
	$(INSTALL) '.[$(@F)]' --no-compile
	@touch $@

# These packages are only read, for the published templates that they hold.
.venv/templates: | .venv/tools
	$(BIN)/pip install -q --no-deps --no-compile --target $@ trl==1.20.0 vllm==0.36.0
