PYTHON ?= python3
VENV ?= .venv
DATA ?= ../shared/data
export PYTHON

BIN := $(abspath $(VENV))/bin
# Labs need root. Root writes no caches, so that the checkout stays the user's own.
AS_ROOT := $(if $(filter 0,$(shell id -u)),,sudo) env PYTHONDONTWRITEBYTECODE=1

.PHONY: demo test start-up unit lint bench model setup

demo: setup
	@$(AS_ROOT) $(BIN)/sdn-guard demo

# The lab's tests get the machine to themselves, but for those of starting up.
test: setup
	@scripts/install-browser.sh $(BIN) $(AS_ROOT)
	$(MAKE) --no-print-directory --jobs 2 --output-sync unit lint start-up
	$(AS_ROOT) $(BIN)/python -m pytest tests/lab --ignore tests/lab/test_start_up.py

start-up: setup
	$(AS_ROOT) $(BIN)/python -m pytest tests/lab/test_start_up.py

unit: setup
	$(AS_ROOT) DATA=$(DATA) OPENBLAS_NUM_THREADS=1 $(BIN)/python -m pytest --ignore tests/lab

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: setup
	@scripts/install-peers.sh $(AS_ROOT)
	@scripts/install-browser.sh $(BIN) $(AS_ROOT)
	$(AS_ROOT) DATA=$(DATA) $(BIN)/python -m benchmarks $(ONLY)

model: setup
	mkdir -p build
	for seed in 0 1 2; do \
	    $(AS_ROOT) $(BIN)/sdn-guard dataset generate --seconds 600 --seed $$seed --overwrite \
	        -o build/training-$$seed.parquet || exit; \
	done
	$(BIN)/python -m sdn_guard.lab.shipped_model build/training-?.parquet
	$(BIN)/python -m sdn_guard.lab.model_card build/training-?.parquet

setup:
	@scripts/install-system.sh
	@$(MAKE) --no-print-directory --silent $(VENV)/.installed

$(VENV)/.installed: setup.cfg scripts/install-python.sh
	@echo "Setting up $(VENV)"
	scripts/install-python.sh $(VENV)
	touch $@
