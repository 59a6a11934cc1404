PYTHON ?= python3
VENV ?= .venv

.PHONY: paper test lint

paper: $(VENV)/installed
	$(VENV)/bin/nnscale simulate paper -o paper.zarr

test: $(VENV)/installed
	$(VENV)/bin/pytest --numprocesses 2 --dist loadgroup -q -rs

lint: $(VENV)/installed
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/mypy
	$(VENV)/bin/lint-imports

$(VENV)/installed: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(VENV)/bin/pip install --quiet --editable ".[test,lint]"
	touch $@
