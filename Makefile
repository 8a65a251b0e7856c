# Each target sets up what it needs in .venv. It takes Python 3.11 or later and a C++20 compiler.
PYTHON ?= python3
BIN := .venv/bin
export PATH := $(CURDIR)/$(BIN):$(PATH)

PIP := $(BIN)/python -m pip install --quiet --disable-pip-version-check
NATIVE := $(shell find tvm_ascend/runtime/native tvm_ascend/cann -name '*.cc' -o -name '*.h')
BUILT_FROM := $(NATIVE) CMakeLists.txt tvm_ascend/runtime/native/isa_tables.py \
	op_strategies/platform/isa.py op_strategies/platform/intrinsics.py op_strategies/platform/units.py
# Prints the list of requirements at the path $(1) of pyproject.toml.
requirements = $(BIN)/python -c 'import tomllib; \
	print(*tomllib.load(open("pyproject.toml", "rb"))$(1), sep="\n")'

DEMO_MODEL := build/densenet121.onnx
MODEL ?= $(DEMO_MODEL)
JOBS ?= 2
REF ?= HEAD

.PHONY: demo test lint test-vendor replay generate golden format clean

## Compile and run DenseNet-121, or MODEL=my.onnx. ARGS="--shape x:1,3,224,224" adds options.
demo: .venv/installed $(if $(filter $(DEMO_MODEL),$(MODEL)),$(DEMO_MODEL))
	$(BIN)/tvm-ascend run "$(MODEL)" --precision fp16 $(ARGS)

test: lint
	$(BIN)/pytest -n $(JOBS) -q -m "not vendor" $(ARGS)

lint: export CMAKE_ARGS += -DTVM_ASCEND_WERROR=ON
lint: .venv/test-tools .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	@$(BIN)/clang-format --dry-run --Werror $(NATIVE)

## Check kernels against the vendor's CPU simulator. It needs clang++-19.
test-vendor: .venv/test-tools .venv/installed
	$(BIN)/pytest -n $(JOBS) -q -m vendor $(ARGS)

## List the kernels, estimates and values that differ from those of REF=<commit>.
## MODELS=folder adds ONNX files, and ARGS="--only 'onnx/*'" chooses among the cases.
replay: .venv/test-tools .venv/installed
	$(BIN)/python -m tests.replay "$(REF)" $(if $(MODELS),--models "$(MODELS)") $(ARGS)

## Write the generated code and tables again, after a change to the operators or the instructions.
generate: .venv/test-tools .venv/installed
	$(BIN)/python -m tvm_ascend.es
	$(BIN)/python -m tests.manual
	$(BIN)/python -m tests.conformance

## Write the golden kernels again, after a change that is meant to alter them.
golden: .venv/test-tools .venv/installed
	$(BIN)/python -m tests.golden.kernels

format: .venv/test-tools
	$(BIN)/ruff check --fix .
	$(BIN)/ruff format .
	@$(BIN)/clang-format -i $(NATIVE)

clean:
	rm -rf .venv build dist

$(DEMO_MODEL): tutorials/seeded_densenet.py | .venv/installed
	@mkdir -p $(@D)
	$(BIN)/python $< $@

.venv/build-tools: pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or later is needed: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv
	@$(call requirements,["build-system"]["requires"]) > $@.txt
	$(PIP) -r $@.txt cmake ninja
	@touch $@

.venv/test-tools: .venv/build-tools
	@$(call requirements,["project"]["optional-dependencies"]["test"]) > $@.txt
	$(PIP) -r $@.txt
	@touch $@

# Without build isolation, only the C++ files that changed are compiled again.
.venv/installed: .venv/build-tools $(BUILT_FROM)
	@echo "Installing the dependencies and building the simulator. This takes a few minutes, once."
	$(PIP) --no-build-isolation --editable .
	@touch $@
