PYTHON ?= python3
BIN := .venv/bin
READY := .venv/ready
VSCODE := clients/vscode
VSCODE_READY := $(VSCODE)/node_modules/.ready
TEST_PACKAGES := docs/example/node_modules/.ready tests/clients/acp/node_modules/.ready
BENCH_APP := tests/benchmarks/bench/node_modules/.app
HARBOR := .venv/harbor
HARBOR_PATH := $(CURDIR)/clients/harbor:$(CURDIR)/protocol
CODE_SERVER ?= code-server

.PHONY: run test test-web test-benchmarks test-vscode test-harbor harbor vsix lint format live bench crash soak fuzz openrpc reference surface stored-home pins

run: $(READY)
	@$(BIN)/harness

# With bytecode, or each worker would compile the tests and the packages for itself.
test: $(READY) $(TEST_PACKAGES)
	PYTHONDONTWRITEBYTECODE= $(BIN)/pytest -n 4 --dist worksteal $(ARGS)

# The web app in Chromium, at a phone's size and a desktop's.
test-web: $(READY) tests/clients/web/node_modules/.ready
	PYTHONDONTWRITEBYTECODE= $(BIN)/pytest -n 3 --dist worksteal --timeout 300 $(or $(ARGS),tests/clients/web)

# Short crash and soak runs, and the planted faults that show that their checks can fail.
test-benchmarks: $(READY)
	PYTHONDONTWRITEBYTECODE= $(BIN)/pytest -n 3 --dist worksteal tests/benchmarks $(ARGS)

# make test-vscode CODE_SERVER=/path/to/code-server
test-vscode: $(READY) vsix
	$(BIN)/pytest tests/clients/vscode --code-server "$(CODE_SERVER)" $(ARGS)

test-harbor: $(HARBOR)/ready
	$(BIN)/mypy --python-executable $(HARBOR)/bin/python --python-version 3.13 --cache-dir $(HARBOR)/mypy -m harness_harbor.agent
	$(BIN)/pytest tests/clients/harbor $(ARGS)

# make harbor ARGS="--dataset terminal-bench@2.0 --model anthropic/claude-sonnet-5-6"
# EXTRA=daytona first installs what Harbor needs for that cloud.
harbor: $(HARBOR)/ready
	$(if $(EXTRA),$(BIN)/uv pip install --quiet --python $(HARBOR)/bin/python --group harbor "harbor[$(EXTRA)]")
	PYTHONPATH="$(HARBOR_PATH)" HARBOR_TELEMETRY=$${HARBOR_TELEMETRY:-0} \
		$(HARBOR)/bin/harbor run --agent harness_harbor.agent:Harness $(ARGS)

vsix: $(VSCODE_READY)
	npm run --silent --prefix $(VSCODE) package

lint: $(READY) $(VSCODE_READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	npm run --silent --prefix $(VSCODE) lint

format: $(READY) $(VSCODE_READY)
	$(BIN)/ruff check --fix-only --quiet .
	$(BIN)/ruff format .
	npm run --silent --prefix $(VSCODE) format

# make live URL=http://127.0.0.1:8080/v1 MODEL=name
live: $(READY)
	PYTHONPATH=tests $(BIN)/python tests/benchmarks/live/fix_a_bug.py --url "$(URL)" --model "$(MODEL)" $(ARGS)

# make bench ARGS="--quick"
# make bench ARGS="--agents harness pi --trials shell_steps --rounds 1"
bench: $(READY) $(BENCH_APP)/package-lock.json
	@node -e 'process.exit(parseInt(process.versions.node) < 22 ? 1 : 0)' || \
		{ echo "pi needs Node.js 22 or later. Put one on PATH." >&2; exit 1; }
	PYTHONPATH=tests $(BIN)/python -m benchmarks.bench $(ARGS)

# make crash ARGS="--kills 100 --seed 7"
crash: $(READY)
	PYTHONPATH=tests $(BIN)/python -m benchmarks.crash $(ARGS)

# make soak ARGS="--minutes 2 --sessions 20 --seed 7"
soak: $(READY)
	PYTHONPATH=tests $(BIN)/python -m benchmarks.soak $(ARGS)

# make fuzz TIMES=200 ARGS="-k shell"
fuzz: $(READY)
	FUZZ_TIMES=$(or $(TIMES),50) $(BIN)/pytest tests/fuzz tests/server/sessions/changes/test_undo_property.py \
		tests/server/agent/compaction/test_compactor.py::test_over_random_histories -n auto --timeout 3600 $(ARGS)

openrpc: $(READY)
	$(BIN)/python -m harness_protocol.openrpc > protocol/harness_protocol/openrpc.json

reference: $(READY)
	PYTHONPATH=tests $(BIN)/python -m reference

surface: $(READY)
	PYTHONPATH=tests $(BIN)/python -m compat.surface

stored-home: $(READY)
	PYTHONPATH=tests $(BIN)/python -m compat.write_home

pins: $(READY)
	$(BIN)/uv pip compile --quiet --universal --python-version 3.11 --no-header --no-annotate \
		--group dev pyproject.toml -o constraints.txt $(ARGS)

# No lock file, since it would record download addresses.
%/node_modules/.ready: %/package.json
	@command -v npm >/dev/null || { echo "This needs Node.js 20 or later, with npm. Install them." >&2; exit 1; }
	npm install --no-package-lock --ignore-scripts --no-audit --no-fund --prefix $*
	@touch $@

# The benchmark has no network, so it installs from this cache.
$(BENCH_APP)/package-lock.json: tests/benchmarks/bench/app.json tests/benchmarks/bench/node_modules/.ready
	mkdir -p $(@D) && cp $< $(@D)/package.json
	npm install --ignore-scripts --no-audit --no-fund --no-omit-lockfile-registry-resolved --cache $(@D)/.npm --prefix $(@D)
	@touch $@

$(HARBOR)/ready: $(READY)
	$(BIN)/uv venv --quiet --allow-existing --python '>=3.12' $(HARBOR)
	$(BIN)/uv pip install --quiet --compile-bytecode --python $(HARBOR)/bin/python --group harbor
	@touch $@

$(READY): pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' || \
		{ echo "Harness needs Python 3.11 or later. Name one with: make PYTHON=python3.12" >&2; exit 1; }
	@echo "Setting up .venv" >&2
	@test -x $(BIN)/uv || { $(PYTHON) -m venv .venv && $(BIN)/pip install --quiet -c constraints.txt uv; }
	@$(BIN)/uv pip install --quiet --compile-bytecode --python $(BIN)/python -c constraints.txt --group dev -e .
	@touch $@
