PYTHON ?= python3
VENV ?= .venv
PYTEST = $(VENV)/bin/pytest --numprocesses 2 --dist loadgroup -q -rsf

.PHONY: paper test test-arm quick lint docs tutorials

paper: $(VENV)/compiled
	$(VENV)/bin/nnscale simulate paper -o paper.zarr

test: $(VENV)/compiled
	$(PYTEST)

test-arm: $(VENV)/installed
	tests/kernels/emulate_arm.sh $(VENV)/bin/python $(VENV)/arm

quick: $(VENV)/compiled
	$(PYTEST) -m "not slow"

lint: $(VENV)/installed
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/mypy
	$(VENV)/bin/lint-imports

docs: $(VENV)/installed
	$(VENV)/bin/sphinx-build --fail-on-warning --fresh-env --quiet docs/reference build/reference

# Runs the tutorials, and writes what each command prints now into its page.
tutorials: $(VENV)/compiled
	$(VENV)/bin/pytest -q docs/tutorials --refresh-output

$(VENV)/installed: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(VENV)/bin/pip install --quiet --editable ".[test,lint,docs]"
	touch $@

$(VENV)/compiled: $(VENV)/installed $(wildcard nnscale_dask/kernels/*/*.py)
	$(VENV)/bin/nnscale compile
	touch $@
