PYTHON ?= python3
BIN := .venv/bin
READY := .venv/ready
LINUX_ONLY := keeper/(calling_thread|connections|file_calls|hiding|reviewed_files)\.py

.PHONY: test test-full test-programs test-agents test-platform lint demo bench bench-scale bench-workloads bench-network bench-cli bench-registries bench-mcp bench-engine bench-machines bench-search bench-knowledge bench-skills lock

test: test-programs
	$(BIN)/pytest -n auto --quick

test-full: test-programs
	$(BIN)/pytest -n auto

test-programs: $(READY)
	bash .ci/system-packages
	bash .ci/mcp-peers
	bash .ci/model

test-agents: $(READY)
	bash .ci/system-packages
	bash .ci/mcp-peers
	bash .ci/agents
	$(BIN)/python tests/support/offline.py $(BIN)/pytest -n auto tests/real_agents/test_*.py

test-platform: $(READY)
	$(BIN)/pytest -v -rfEP --tb=short tests/platform

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/mypy --platform darwin --cache-dir .mypy_cache/darwin --follow-imports silent --exclude '$(LINUX_ONLY)'
	$(BIN)/lint-imports

demo: $(READY)
	$(BIN)/python docs/demo.py

bench: $(READY)
	npm install --silent --no-save --prefix .venv/peers skills@1.7.4 @anthropic-ai/sandbox-runtime@0.0.84
	$(BIN)/python benchmarks/run.py --peers .venv/peers/node_modules/.bin "$(REPO)"
	$(BIN)/python benchmarks/writes.py "$(REPO)"
	$(BIN)/python benchmarks/projects.py --peer .venv/peers/node_modules/.bin/skills "$(REPO)"

bench-scale: $(READY)
	PYTHONPATH=tests $(BIN)/python benchmarks/scale.py "$(REPO)"

bench-workloads: $(READY)
	$(BIN)/python benchmarks/workloads.py "$(REPO)"

bench-network: $(READY)
	npm install --silent --no-save --prefix .venv/peers skills@1.7.4 @anthropic-ai/sandbox-runtime@0.0.84
	$(BIN)/python benchmarks/network.py --peer .venv/peers/node_modules/.bin/srt

bench-cli: $(READY)
	$(BIN)/uv venv --quiet --allow-existing .venv/pipx
	$(BIN)/uv pip install --quiet --python .venv/pipx pipx==1.21.8
	$(BIN)/python benchmarks/cli.py --pipx .venv/pipx/bin/pipx "$(REPO)"

bench-registries: $(READY)
	$(BIN)/python benchmarks/registries.py

bench-mcp: $(READY)
	bash .ci/mcp-peers
	$(BIN)/uv venv --quiet --allow-existing .venv/fastmcp
	$(BIN)/uv pip install --quiet --python .venv/fastmcp fastmcp==4.2.12
	npm install --silent --no-save --ignore-scripts --prefix .venv/gateway supergateway@4.0.0
	$(BIN)/python benchmarks/connectors.py --fastmcp .venv/fastmcp/bin/python \
		--gateway .venv/gateway/node_modules/.bin/supergateway \
		--server .venv/mcp-peers/node_modules/.bin/mcp-server-everything

bench-engine: $(READY)
	$(BIN)/python benchmarks/engine.py
	$(BIN)/python benchmarks/group.py

bench-machines: $(READY)
	PYTHONPATH=tests $(BIN)/python benchmarks/machines.py "$(REPO)"

bench-search: $(READY)
	bash .ci/model
	$(BIN)/python benchmarks/quality.py --model .venv/model/data/models/* "$(DATA)"
	$(BIN)/python benchmarks/quality_sets.py --model .venv/model/data/models/* "$(DATA)"

bench-knowledge: $(READY)
	bash .ci/model
	$(BIN)/python benchmarks/knowledge.py --model .venv/model/data/models/* "$(DATA)"

bench-skills: $(READY)
	$(BIN)/python benchmarks/real_skills.py "$(REPOS)" $(OPTIONS)

lock: $(READY)
	$(BIN)/uv pip compile --quiet --universal --python-version 3.11 --no-header --no-annotate \
		--extra vectors --group dev pyproject.toml -o requirements.lock

$(READY): pyproject.toml requirements.lock
	@$(PYTHON) -c 'import sys; sys.version_info < (3, 11) and sys.exit("Python 3.11 or later is needed. Name it as in: make PYTHON=python3.13")'
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --requirement requirements.lock
	$(BIN)/pip install --quiet --no-deps --editable .
	touch $@
