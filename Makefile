PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
DEMO := .venv-demo
DATA ?= data/bench

.PHONY: demo test lint docs data bench

demo: $(DEMO)/.installed
	$(DEMO)/bin/pqsvm fit iris --target class -o $(DEMO)/iris.pqsvm

test: lint docs
	$(BIN)/python -m pqsvm.precompile > $(VENV)/built.txt
	PYTHONPATH=tests/runtime $(BIN)/pytest -q -n 2 --dist loadgroup \
		-p built_signatures --built=$(VENV)/built.txt

lint: $(VENV)/.installed-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

docs: $(VENV)/.installed-test
	rm -rf build/site docs/reference
	$(BIN)/sphinx-build --quiet --fail-on-warning --conf-dir docs . build/site
	cp build/site/README.html build/site/index.html
	@echo "The site is at build/site/index.html."

data: $(VENV)/.installed-bench
	$(BIN)/python -m benchmarks.fetch data

bench: $(VENV)/.installed-bench
	$(BIN)/python -m benchmarks $(DATA) $(ARGS)

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

# The demo is installed as a user's copy is, with its solvers compiled. The others are editable.
$(DEMO)/.installed: pyproject.toml $(shell find src -name '*.py')
	$(PYTHON) -m venv $(DEMO)
	@echo "Installing pqsvm and compiling its solvers, which takes a few minutes."
	$(DEMO)/bin/python -m pip install -q .
	touch $@

$(VENV)/.installed-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q -e ".[$*]"
	touch $@
