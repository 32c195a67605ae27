# Every target does its own set-up, and needs only Python 3.11 or later.
PYTHON ?= python3
UV := .tools/bin/uv
BIN := .venv/bin
INSTALL := $(UV) pip install --quiet --compile-bytecode --python .venv --constraints requirements.lock --editable .
# An editable install compiles nothing, and each worker process would otherwise do so where bytecode is not cached.
COMPILE := @$(BIN)/python -m compileall -q core service

.PHONY: run test lint bench openapi lock

run: .venv/.run
	$(COMPILE)
	$(BIN)/kernelwright serve $(ARGS)

test: lint
	$(COMPILE)
	tests/install_programs.sh
	$(BIN)/pytest --numprocesses 2 --dist loadfile $(ARGS)

lint: .venv/.dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	PYTHONPATH=.dev $(BIN)/lint-imports

bench: .venv/.peers
	$(COMPILE)
	$(BIN)/python -m benchmarks $(ARGS)

openapi: .venv/.run
	$(BIN)/kernelwright openapi > openapi.json

lock: $(UV)
	$(UV) pip compile --quiet --universal --python-version 3.11 --generate-hashes --no-annotate \
		--custom-compile-command "make lock" --all-extras --group dev --group peers pyproject.toml -o requirements.lock

$(UV):
	$(PYTHON) -m venv .tools
	.tools/bin/pip install --quiet uv==0.14.0

.venv/pyvenv.cfg: | $(UV)
	$(UV) venv --quiet --python .tools/bin/python .venv

.venv/.run: pyproject.toml requirements.lock | .venv/pyvenv.cfg $(UV)
	$(INSTALL)
	@touch $@

.venv/.dev: pyproject.toml requirements.lock | .venv/pyvenv.cfg $(UV)
	$(INSTALL) --requirements pyproject.toml --all-extras --group dev
	@touch $@ .venv/.run

.venv/.peers: .venv/.dev
	$(INSTALL) --group peers
	@touch $@
