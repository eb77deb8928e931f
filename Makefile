PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo gpu test test-lowest lint

demo: .venv/.product
	$(BIN)/widemargin demo

test: .venv/.development
	$(BIN)/pytest

# On a machine with a GPU: its tests, then its benchmark. For PyTorch, `make gpu GPU_PACKAGES=torch`.
GPU_PACKAGES ?= --editable ".[cuda]"

gpu: .venv/.development
	$(BIN)/pip install --quiet $(GPU_PACKAGES)
	$(BIN)/python -m benchmarks.gpu --check
	$(BIN)/pytest tests/array tests/cluster/test_backend_contract.py -k cuda
	$(BIN)/python -m benchmarks.gpu

# A quick test with each dependency at the lowest version that pyproject.toml allows.
QUICK := tests/runtime tests/kernels tests/array tests/solver/test_by_hand.py tests/formats tests/tables \
	tests/cli/test_table_commands.py tests/estimators/test_compress.py \
	tests/cluster/test_fits.py::test_each_machine_reaches_the_optimum

test-lowest: .venv/lowest/.installed
	.venv/lowest/bin/pytest $(QUICK)

lint: .venv/.development
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

.venv/.product: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/.development: .venv/.product
	$(BIN)/pip install --quiet --editable ".[test,lint]"
	touch $@

.venv/lowest/.installed: pyproject.toml
	$(PYTHON) -m venv --clear .venv/lowest
	grep -oE '"[a-z0-9-]+(\[[a-z,]+\])?>=[0-9.]+' pyproject.toml \
		| sed -E 's/"|\[.*\]//g; s/>=/==/' > .venv/lowest/versions.txt
	.venv/lowest/bin/pip install --quiet --constraint .venv/lowest/versions.txt --editable ".[test]"
	touch $@
