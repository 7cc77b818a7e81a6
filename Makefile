# Each target does its own set-up, in .venv.
PYTHON ?= python3
BIN := .venv/bin
TASK ?= 17 boxes of 24 pens and 35 loose pens: how many pens?
# The folder that holds game24-gpt4.json, gsm8k-200.jsonl and votes.jsonl; see docs/benchmarks.md.
DATA ?= ../shared/data
MODEL ?= local:HuggingFaceTB/SmolLM3-3B
WORKERS ?= 1
LIVE := --model $(MODEL) --workers $(WORKERS)
export TASK
export PATH := $(CURDIR)/.venv/node/node_modules/.bin:$(PATH)

.PHONY: demo test lint studio cluster cluster-test bench bench-speed bench-acting bench-model constraints

demo: .venv/with-local .venv/with-program
	@$(BIN)/mullover run "$$TASK" --tool calculator

test: .venv/with-dev
	$(BIN)/pytest -q -n 2 --dist loadfile

lint: .venv/with-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

studio: .venv/with-local .venv/with-program .venv/with-studio
	LANGGRAPH_CLI_NO_ANALYTICS=1 LANGSMITH_TRACING=false LANGGRAPH_NO_VERSION_CHECK=true \
		$(BIN)/langgraph dev

cluster: .venv/with-dev
	$(BIN)/python -m deploy.cluster

# The tests trust no certificate, so they cannot install what the cluster needs.
cluster-test: .venv/with-dev
	$(BIN)/python -m deploy.install
	TEST_CLUSTER=1 $(BIN)/pytest -q tests/deploy -k aegra
	$(BIN)/python -m benchmarks.cluster

bench: bench-speed bench-acting bench-model cluster-test

bench-speed: .venv/with-dev .venv/with-bench
	for name in overhead throughput critical_path early_steps loops approvals profiles growth context fan_out faults program program_sessions serve environments; do \
		$(BIN)/python -m benchmarks.$$name || exit; done
	$(BIN)/python -m benchmarks.game24_replay $(DATA)/game24-gpt4.json
	$(BIN)/python -m benchmarks.votes $(DATA)/votes.jsonl
	$(BIN)/python -m benchmarks.grading

bench-acting: .venv/with-dev
	$(BIN)/pip install -q --no-deps bfcl-eval==2026.3.23 mpmath==1.4.1
	$(BIN)/python -m benchmarks.bfcl_multi_turn

bench-model: .venv/with-dev
	$(BIN)/pip install -q --no-deps bfcl-eval==2026.3.23
	for name in small_model bfcl game24_live tree_scores_live acting_live retries; do $(BIN)/python -m benchmarks.$$name $(LIVE) || exit; done
	$(BIN)/python -m benchmarks.retries $(DATA)/gsm8k-200.jsonl $(LIVE)
	$(BIN)/python -m benchmarks.gsm8k $(DATA)/gsm8k-200.jsonl $(LIVE)
	$(BIN)/python -m benchmarks.context_live
	$(BIN)/python -m benchmarks.embedded

constraints: .venv/with-dev
	$(BIN)/uv pip compile -q pyproject.toml --extra dev --extra bench --universal \
		--python-version 3.11 --no-header --no-annotate -o constraints.txt

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit("Python 3.11 or later is needed: set PYTHON=" if sys.version_info < (3, 11) else 0)'
	$(PYTHON) -m venv .venv

.venv/with-%: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install -q -c constraints.txt -e ".[$*]"
	@touch $@
