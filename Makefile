PYTHON ?= python3
BIN := .venv/bin
INSTALLER ?= $(BIN)/pip
export PATH := $(CURDIR)/$(BIN):$(PATH)

RUNTIME := .venv/.runtime node_modules/.package-lock.json
TOOLS := $(RUNTIME) .venv/.tools

.PHONY: tools demo test test-aws test-slow test-containers test-executor test-nodes test-hosts lint bench generate pins

demo: $(RUNTIME)
	scripts/demo.sh

tools: $(TOOLS)

# With SLOW=1, the slow tests too, on three workers.
test: $(TOOLS)
	$(BIN)/pytest --dist loadfile $(if $(SLOW),-n 3 -m 'not (containers or executor or nodes or vm)',-n 2)

# These often wait for another process, so a third worker keeps two cores busy.
test-slow: $(TOOLS)
	$(BIN)/pytest -n 3 --dist loadfile -m slow

# In the sandbox. With ACCOUNT=ID on the command line, and never from the environment, in that AWS account.
typed = $(if $(filter command line,$(origin $(1))),$(2) "$($(1))")
test-aws: $(RUNTIME)
	PYTHONPATH="$(CURDIR)/tests" $(BIN)/python tests/acceptance/run.py $(call typed,ACCOUNT,--account) $(call typed,REGION,--region) $(call typed,CLEAN,--clean)

test-containers: $(TOOLS)
	$(BIN)/pytest -m containers tests/containers

test-executor: $(TOOLS)
	$(BIN)/pytest -m executor tests/executor
	$(BIN)/pytest -m executor tests/containers

test-nodes: $(TOOLS) .venv/.nodes
	$(BIN)/pytest -m nodes tests/nodes

test-hosts: $(TOOLS)
	$(BIN)/pytest -m vm tests/hosts

lint: $(TOOLS)
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy batchyard stacks scripts app.py
	$(BIN)/lint-imports --no-logo
	$(BIN)/shellcheck .ci/run $$(git ls-files '*.sh')

bench: $(TOOLS)
	$(BIN)/python benchmarks/run.py

generate: $(TOOLS)
	$(BIN)/python scripts/build_catalogue.py
	$(BIN)/python scripts/build_reference.py

# Needs uv. Pass UPGRADE=--upgrade to move to the newest versions that pyproject.toml allows.
pins:
	scripts/pin.sh $(UPGRADE)

# An existing .venv keeps its Python. Made again with another one, it would be a mix of the two.
# A failed venv leaves a Python without pip, which the next try would take for a whole one.
.venv/.runtime: requirements.txt pyproject.toml
	test -x $(BIN)/python || $(PYTHON) -m venv .venv || { rm -rf .venv; exit 1; }
	$(INSTALLER) install --quiet -r requirements.txt
	touch $@

.venv/.tools: requirements-dev.txt .venv/.runtime
	$(INSTALLER) install --quiet -r requirements-dev.txt
	touch $@

.venv/.nodes: requirements-nodes.txt .venv/.runtime
	$(INSTALLER) install --quiet --no-deps -r requirements-nodes.txt
	touch $@

node_modules/.package-lock.json: package-lock.json
	npm ci --no-audit --no-fund
