PYTHON ?= python3
BIN := .venv/bin
READY := .venv/ready

.PHONY: run test lint format live crash openrpc pins

run: $(READY)
	@$(BIN)/harness

test: $(READY)
	$(BIN)/pytest -n 4 --dist worksteal $(ARGS)

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

format: $(READY)
	$(BIN)/ruff check --fix-only --quiet .
	$(BIN)/ruff format .

# make live URL=http://127.0.0.1:8080/v1 MODEL=name
live: $(READY)
	PYTHONPATH=tests $(BIN)/python tests/live/fix_a_bug.py --url "$(URL)" --model "$(MODEL)" $(ARGS)

# make crash ARGS="--kills 100 --seed 7"
crash: $(READY)
	PYTHONPATH=tests $(BIN)/python -m crash $(ARGS)

openrpc: $(READY)
	$(BIN)/python -m harness_protocol.openrpc > protocol/harness_protocol/openrpc.json

pins: $(READY)
	$(BIN)/uv pip compile --quiet --universal --python-version 3.11 --no-header --no-annotate \
		--group dev pyproject.toml -o constraints.txt $(ARGS)

$(READY): pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' || \
		{ echo "Harness needs Python 3.11 or later. Name one with: make PYTHON=python3.12" >&2; exit 1; }
	@echo "Setting up .venv" >&2
	@test -x $(BIN)/uv || { $(PYTHON) -m venv .venv && $(BIN)/pip install --quiet -c constraints.txt uv; }
	@$(BIN)/uv pip install --quiet --compile-bytecode --python $(BIN)/python -c constraints.txt --group dev -e .
	@touch $@
