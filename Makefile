PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin

.PHONY: lab test test-notebooks lint bench notebooks

# The root is the whole clone, since the notebooks link to docs and to source.
lab: $(VENV)/has-lab $(VENV)/etc/ipython/ipython_kernel_config.py
	$(BIN)/jupyter lab --ip=127.0.0.1 --notebook-dir=. notebooks/01-tour.ipynb

test: test-notebooks $(VENV)/has-test
	$(BIN)/pytest -q -n auto --dist worksteal --ignore tests/test_notebooks.py

# In a new environment this comes before the test extra is installed, so the notebooks have only what `make lab` gives.
test-notebooks: $(VENV)/has-test-notebooks
	$(BIN)/python -m compileall -q nbcompiler
	$(BIN)/pytest -q -n auto tests/test_notebooks.py

lint: $(VENV)/has-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(VENV)/has-test
	$(BIN)/python benchmarks/race.py
	$(BIN)/python benchmarks/operations.py
	$(BIN)/python benchmarks/features.py
	$(BIN)/python benchmarks/costs.py
	$(BIN)/python benchmarks/sizes.py
	$(BIN)/python -m pip install --quiet jax
	$(BIN)/python benchmarks/against_jax.py
	$(BIN)/python benchmarks/tasks.py

notebooks: $(VENV)/has-test
	$(BIN)/python scripts/notebooks.py

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

# The kernels of this environment then know the magics, with no `%load_ext`.
$(VENV)/etc/ipython/ipython_kernel_config.py: | $(BIN)/python
	mkdir -p $(@D)
	echo 'c.InteractiveShellApp.exec_lines.append("import nbcompiler")' > $@

# One stamp for each extra, so that a target installs only what it needs, and only once.
$(VENV)/has-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	touch $@
