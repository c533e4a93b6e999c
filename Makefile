PYTHON ?= python$(shell cat .python-version)

BIN := $(CURDIR)/.venv/bin
export PATH := $(BIN):$(PATH)

# The tests read the chat templates that trl ships as files, and need none of its dependencies.
TEMPLATES := trl==1.21.1

.PHONY: run test test-oldest full bfcl baselines builtin install

run: install
	.venv/bin/dvc repro
	@.venv/bin/miscall report --show

test: install
	.venv/bin/ruff check
	.venv/bin/ruff format --check
	.venv/bin/mypy
	.venv/bin/lint-imports
	OMP_NUM_THREADS=1 .venv/bin/pytest --numprocesses auto --maxprocesses 4 --dist loadfile

# The same tests, with every dependency at its lower bound. It downloads a build of torch of several GB.
test-oldest:
	$(PYTHON) -m venv .venv-oldest
	$(PYTHON) tests/oldest.py > .venv-oldest/requirements.txt
	.venv-oldest/bin/python -m pip install --requirement .venv-oldest/requirements.txt
	.venv-oldest/bin/python -m pip install --no-deps --editable . $(TEMPLATES)
	OMP_NUM_THREADS=1 .venv-oldest/bin/pytest --numprocesses auto --maxprocesses 4 --dist loadfile

# Each makes a published report again, and keeps the lock that made it.
full bfcl baselines: install
	.venv/bin/dvc exp run --set-param 'grid=$${presets.$@}'
	cp dvc.lock reports/$@.lock
	.venv/bin/python -m miscall.report.readme README.md

# Fits the built-in guards again, and copies them into the package with the lock that made them.
builtin: install
	.venv/bin/dvc exp run --set-param 'grid=$${presets.builtin}' pool
	for name in default default-text; do \
	    mkdir -p src/miscall/builtin_guards/$$name && cp guards/$$name.pooled/* src/miscall/builtin_guards/$$name/; \
	done
	cp dvc.lock reports/builtin.lock

install: .venv/installed

.venv/installed: .python-version requirements.txt pyproject.toml Makefile
	@command -v $(PYTHON) >/dev/null || { echo "$(PYTHON) was not found. Install it, or name it: make PYTHON=PATH" >&2; exit 1; }
	.venv/bin/pip --version 2>/dev/null | grep -qF "(python $$(cat .python-version))" || $(PYTHON) -m venv --clear .venv
	.venv/bin/pip install --disable-pip-version-check --requirement requirements.txt
	.venv/bin/pip install --disable-pip-version-check --no-deps --editable . $(TEMPLATES)
	touch $@
