PYTHON ?= python3
# `make test BIN=` uses the active environment, such as conda's, in place of .venv.
BIN ?= .venv/bin/
READY := $(if $(BIN),.venv/ready)
EXAMPLE := data/complaints
GATE := $(BIN)promptreg gate --suite $(EXAMPLE)/suite.yaml $(EXAMPLE)/prompts/v3.0.0.md
NEW_MODEL := v3.0.0.md@stand-in/model-a-2026-09

.PHONY: demo test test-browser test-live lock lint lab notebooks records schema

# The first change is meant to be blocked, which is exit code 1. The recap reads the saved verdicts.
demo: $(READY)
	@printf '\n=== 1. "Just wording" ===\n'
	$(GATE) $(EXAMPLE)/prompts/v3.0.1.md --out build/demo/1.json || test $$? -eq 1
	@printf '\n=== 2. The same prompt on a newer model ===\n'
	$(GATE) $(EXAMPLE)/prompts/$(NEW_MODEL) --out build/demo/2.json
	@printf '\n=== 3. Fewer needless reviews ===\n'
	$(GATE) $(EXAMPLE)/prompts/v3.1.0.md --out build/demo/3.json
	@printf '\n=== The three verdicts, as CI reads them ===\n'
	@n=0; for target in v3.0.1.md $(NEW_MODEL) v3.1.0.md; do n=$$((n + 1)); \
	$(BIN)promptreg verify build/demo/$$n.json --target $(EXAMPLE)/prompts/$$target; echo "  Exit code $$?"; done

test: $(READY)
	$(BIN)pytest -q -n auto

# Needs Chromium on the PATH.
test-browser: $(READY)
	$(BIN)pytest -q -m browser tests/widgets

test-live: $(READY)
	$(BIN)pytest -q -s -m live tests/live

lint: $(READY)
	$(BIN)ruff check .
	$(BIN)ruff format --check .
	$(BIN)mypy
	$(BIN)lint-imports --no-cache --no-logo

lab: $(READY)
	$(BIN)jupyter lab $(if $(filter 0,$(shell id -u)),--allow-root) --LabApp.default_url=/lab/tree/notebooks

# Runs the notebooks from an empty cache and saves their outputs.
notebooks: $(READY)
	$(BIN)python tests/notebook_runner.py

# The example's baseline and verdict, which the workflows in .github/ read.
records: $(READY)
	rm -f $(EXAMPLE)/baseline.jsonl
	$(BIN)promptreg baseline $(EXAMPLE)/prompts/v3.0.0.md --suite $(EXAMPLE)/suite.yaml --out $(EXAMPLE)/baseline.jsonl
	$(GATE) $(EXAMPLE)/prompts/v3.1.0.md --out $(EXAMPLE)/verdict.json

schema: $(READY)
	$(BIN)python -c 'import json; from promptreg.storage.verdict import VerdictRecord as V; \
	print(json.dumps(V.model_json_schema(), indent=1))' > docs/verdict.schema.json

# Pins the latest release of every dependency. Needs uv.
lock:
	uv pip compile --quiet --upgrade --universal --no-annotate --no-header --extra dev -o constraints.txt pyproject.toml

.venv/ready: pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 15) and "Python 3.15 or newer is needed: make PYTHON=python3.15")'
	$(PYTHON) -m venv .venv
	.venv/bin/python -m pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@
