PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin

.PHONY: lab test lint bench notebooks

lab: $(VENV)/has-lab
	$(BIN)/jupyter lab --ip=127.0.0.1 notebooks/01-tour.ipynb

test: $(VENV)/has-test
	$(BIN)/pytest -q -n auto

lint: $(VENV)/has-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(VENV)/has-test
	$(BIN)/python benchmarks/race.py
	$(BIN)/python benchmarks/operations.py
	$(BIN)/python benchmarks/costs.py
	$(BIN)/python benchmarks/sizes.py
	$(BIN)/python -m pip install --quiet jax
	$(BIN)/python benchmarks/against_jax.py
	$(BIN)/python benchmarks/tasks.py

notebooks: $(VENV)/has-test
	$(BIN)/python scripts/notebooks.py

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

# One stamp for each extra, so that a target installs only what it needs, and only once.
$(VENV)/has-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	touch $@
