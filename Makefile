PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin
INSTALL ?= $(BIN)/python -m pip install
IN_PARALLEL = -n auto --dist worksteal

# The tests start hundreds of processes, each of which would otherwise compile Numba's source again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: lab test test-notebooks test-platforms test-versions lint bench notebooks
.PRECIOUS: .environments/%/run

# The root is the whole clone, since the notebooks link to docs and to source.
lab: $(VENV)/has-lab $(VENV)/etc/ipython/ipython_kernel_config.py
	$(BIN)/jupyter lab --ip=127.0.0.1 --notebook-dir=. notebooks/01-tour.ipynb

test: test-notebooks $(VENV)/has-test
	$(BIN)/pytest -q $(IN_PARALLEL) --ignore tests/test_notebooks.py

# In a new environment this comes before the test extra is installed, so the notebooks have only what `make lab` gives.
test-notebooks: $(VENV)/has-test-notebooks
	$(BIN)/pytest -q $(IN_PARALLEL) tests/test_notebooks.py

# .ci/environment says what each of these is, and what it needs.
test-platforms: test-on-newest test-on-oldest test-on-colab test-on-windows test-on-arm

TESTS = $(IN_PARALLEL)
test-on-windows: TESTS = tests/runtime tests/library tests/magics
test-on-arm: TESTS = @.ci/short/arm.txt
test-on-%: .environments/%/run
	$< -m pytest -q $(TESTS)

test-versions: test-briefly-on-newest test-briefly-on-colab

test-briefly-on-%: .environments/%/run
	$< -m pytest -q @.ci/short/$*.txt

lint: $(VENV)/has-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(VENV)/has-test
	$(BIN)/python benchmarks/race.py
	$(BIN)/python benchmarks/race.py --call 1 benchmarks/programs/science
	$(BIN)/python benchmarks/operations.py
	$(BIN)/python benchmarks/features.py
	$(BIN)/python benchmarks/costs.py
	$(BIN)/python benchmarks/sizes.py
	$(INSTALL) --quiet jax
	$(BIN)/python benchmarks/against_jax.py
	$(BIN)/python benchmarks/gradients.py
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
	$(INSTALL) --quiet --editable ".[$*]"
	touch $@

.environments/tools/bin/uv:
	.ci/environment tools

.environments/%/run: pyproject.toml .ci/environment .ci/colab.txt | .environments/tools/bin/uv
	.ci/environment $*
