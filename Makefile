PYTHON ?= python3
VENV ?= .venv
export PYTHON

BIN := $(abspath $(VENV))/bin
# Labs need root. Root writes no caches, so that the checkout stays the user's own.
AS_ROOT := $(if $(filter 0,$(shell id -u)),,sudo) env PYTHONDONTWRITEBYTECODE=1

.PHONY: demo test lint bench model setup

demo: setup
	@$(AS_ROOT) $(BIN)/sdn-guard demo

test: lint
	$(AS_ROOT) $(BIN)/python -m pytest

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: setup
	$(AS_ROOT) $(BIN)/python -m benchmarks $(ONLY)

model: setup
	mkdir -p build
	$(AS_ROOT) $(BIN)/sdn-guard dataset generate -o build/training.parquet --overwrite
	$(BIN)/python -m sdn_guard.lab.shipped_model build/training.parquet
	$(BIN)/python -m sdn_guard.lab.model_card build/training.parquet

setup:
	@scripts/install-system.sh
	@$(MAKE) --no-print-directory --silent $(VENV)/.installed

$(VENV)/.installed: setup.cfg scripts/install-python.sh
	@echo "Setting up $(VENV)"
	scripts/install-python.sh $(VENV)
	touch $@
