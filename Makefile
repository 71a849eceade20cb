# `make help` lists the targets. Each sets up .venv on first use, unless the conda environment
# from environment.yml is active.

PYTHON ?= python3
DATASETS ?= census synthetic
JOBS ?= -1
DEVICE ?= cpu

ifeq ($(notdir $(CONDA_PREFIX)),harmonize)
BIN := $(CONDA_PREFIX)/bin
READY :=
else
BIN := $(CURDIR)/.venv/bin
READY := .venv/ready
endif

export PATH := $(BIN):$(PATH)
# One thread a worker: it is faster here, and keeps torch's and XGBoost's OpenMP apart on macOS.
export OMP_NUM_THREADS := 1
# Paths reach Python through the environment, so that no shell reads them.
override STUDY := $(value STUDY)
override OUT := $(value OUT)
export STUDY OUT

PY := "$(BIN)/python"
RUN := $(PY) -m harmonize.experiments --jobs=$(JOBS)
TRAIN := --datasets="$(DATASETS)" --device=$(DEVICE) --scheduler="$(SCHEDULER)" $(if $(SEEDS),--seeds=$(SEEDS))

.PHONY: help setup reproduce quick report search adapt bench test lint check-notebooks
.NOTPARALLEL:

help: ## List the targets and variables
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "  make %-16s %s\n", $$1, $$2 }' Makefile
	@echo
	@echo '  DATASETS="census synthetic"  SEEDS=25  JOBS=-1 (every core)  DEVICE=cpu or cuda'
	@echo '  SCHEDULER=tcp://host:8786 (Dask)  HARMONIZE_DATA=folder (default: your cache)'

setup: $(READY) ## Install into .venv

.venv/ready: pyproject.toml requirements.lock
	$(PYTHON) -m venv .venv
	.venv/bin/python -m pip install --quiet --constraint requirements.lock --editable ".[dev]"
	touch $@

reproduce: $(READY) ## Train, score and render everything at the paper's size
	@$(RUN) reproduce $(TRAIN)

quick: $(READY) ## The same on 2 seeds and fewer rows, into build/quick
	@$(RUN) quick $(TRAIN)

report: $(READY) ## Render notebooks, tables, figures and HTML from the committed scores
	@$(RUN) report

search: $(READY) ## Vary the choices that the paper leaves open, on development seeds
	@$(RUN) search --scheduler="$(SCHEDULER)"

adapt: $(READY) ## Run the own-data notebook: make adapt STUDY=study.toml [OUT=folder]
	@$(RUN) adapt

bench: $(READY) ## Measure speed and memory; run nothing else meanwhile
	@$(PY) -m benchmarks

test: lint check-notebooks ## Lint, types, tests, and a tiny run of every notebook
	$(RUN) tiny --datasets=synthetic --cache=build/tiny/cache
	$(PY) -m pytest --quiet --numprocesses=2

lint: $(READY) ## Run ruff and mypy
	$(PY) -m ruff check .
	$(PY) -m ruff format --check .
	$(PY) -m mypy

check-notebooks: $(READY) ## Check the committed notebooks' outputs against the committed scores
	$(PY) -m pytest --quiet --nbval --nbval-kernel-name=python3 --numprocesses=2 --dist=loadscope notebooks
