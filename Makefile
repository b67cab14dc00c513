PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin
PPI := $(BIN)/ppi
DATA := sample_data

.PHONY: test lint demo bench coverage
# Two installs into one environment must not overlap.
.NOTPARALLEL:

test: $(VENV)/.installed-dev
	$(BIN)/pytest -n 2

lint: $(VENV)/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

demo: $(VENV)/.installed
	$(PPI) mean $(DATA)/evals.csv -y human -p judge --by model
	@echo
	$(PPI) rank $(DATA)/battles.parquet --sides model_a,model_b -y human -p judge
	@echo
	$(PPI) accuracy $(DATA)/messages.csv -y spam --of filter -p large_judge --metric precision,recall
	@echo
	$(PPI) logistic $(DATA)/posts.csv -y polite -p polite_llm -x hedge,platform --cluster author
	@echo
	$(PPI) allocate $(DATA)/pool_answers.csv -y human -p judge --budget 600 --label-cost 2 --unlabeled-cost 0 --pool-size 10000

bench: $(VENV)/.installed build/peers/.installed
	$(BIN)/python -m benchmarks.speed $(PART)

coverage: $(VENV)/.installed
	OPENBLAS_NUM_THREADS=1 POLARS_MAX_THREADS=1 $(BIN)/python -m benchmarks.coverage

# The peers need an older NumPy than ppi does, and ppi_py an older scikit-learn, so they have an environment of their own.
build/peers/.installed:
	$(PYTHON) -m venv build/peers
	build/peers/bin/python -m pip install --quiet fewhumans glide-py polars ppi-python truescore "scikit-learn<1.10"
	@touch $@

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 15) or sys.exit("ppi needs Python 3.15 or later: make PYTHON=python3.15")'
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: pyproject.toml | $(BIN)/pip
	$(BIN)/python -m pip install --quiet -e .
	@touch $@

$(VENV)/.installed-%: pyproject.toml | $(BIN)/pip
	$(BIN)/python -m pip install --quiet -e ".[$*]"
	@touch $@ $(VENV)/.installed
