PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin
PINS := requirements/pins.txt
LLAMA := $(VENV)/llama
# PostgreSQL does not run as root, and its user may not be able to enter root's checkout.
SERVERS ?= $(if $(filter 0,$(shell id -u)),/var/lib/memory_node,$(abspath $(VENV)))/servers
MICROMAMBA ?= micromamba
INSTALL := $(BIN)/uv pip install --python $(BIN)/python

# The folders are listed too, so that a deleted file is noticed.
PACKAGE_INPUTS := setup.py pyproject.toml CMakeLists.txt package.xml $(wildcard \
	kernels kernels/* msg msg/*.msg srv srv/*.srv config config/* launch launch/*.py \
	packaging/*.* packaging/tf2_msgs/*.* packaging/tf2_msgs/msg/*)

# The venv has a ROS of its own. Neither a sourced one nor another venv's may mix with it.
unexport PYTHONPATH AMENT_PREFIX_PATH _ROS_WHEELS_BOOTSTRAP_COMPLETE
ifdef ROS_DISTRO
unexport LD_LIBRARY_PATH RMW_IMPLEMENTATION
endif
export PATH := $(CURDIR)/$(BIN):$(PATH)

define from_conda_forge
@command -v $(MICROMAMBA) >/dev/null || { echo >&2 'micromamba is needed: install it, or' \
	'name conda or mamba with MICROMAMBA='; exit 1; }
$(MICROMAMBA) create --quiet --yes --prefix "$(abspath $(1))" --override-channels \
	--channel conda-forge $(2)
endef

.PHONY: help setup install models demo archive-trial test test-archive test-llm lint bench-setup check-install pins
.NOTPARALLEL:

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "make %-14s %s\n", $$1, $$2 }' Makefile

setup: install models ## Make .venv, build the interfaces and get the models

install: $(VENV)/.package ## The same without the models

models: install
	@echo '==> Checking the models (they are downloaded and converted once)'
	@$(BIN)/memctl models || echo >&2 'warning: the models are not ready. Going on without them:' \
		'recall works by words, place and time only. Run "make models" to try again.'

demo: setup ## Run the node on a simulated patrol, or on BAG=path, and ask it questions
	@rm -rf $(VENV)/demo.mem
	$(BIN)/memctl demo $(if $(BAG),"$(BAG)") --store $(VENV)/demo.mem

archive-trial: install $(SERVERS)/bin/weed ## Run PostgreSQL and S3 on loopback; needs micromamba
	MEMORY_NODE_SERVERS="$(SERVERS)" $(BIN)/memctl archive trial $(ARGS)

test: setup ## Run the tests; ARGS goes to pytest
	$(BIN)/pytest --numprocesses=2 --dist=loadfile --ignore=test/archive $(ARGS)

test-archive: setup $(SERVERS)/bin/weed ## Test against PostgreSQL and S3; needs micromamba
	MEMORY_NODE_SERVERS="$(SERVERS)" $(BIN)/pytest --numprocesses=2 --dist=loadfile test/archive $(ARGS)

test-llm: install $(LLAMA)/bin/llama-server ## Test against llama.cpp with small models; needs micromamba
	$(BIN)/python test/language/llama_server.py $(LLAMA)
	MEMORY_NODE_LLAMA="$(abspath $(LLAMA))" $(BIN)/pytest -rP test/language/with_llama.py $(ARGS)

lint: install ## Check the style, the types and the layers
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench-setup: setup ## Also install what benchmarks/ needs
	$(INSTALL) --constraint $(PINS) --requirement requirements/bench.txt

check-install: setup ## Install by pip and colcon, and replay Nav2 (slow); ARGS picks routes
	scripts/check-install $(ARGS)

pins: $(BIN)/uv ## Update requirements/pins.txt; ARGS=--upgrade moves to the newest versions
	scripts/update-pins $(ARGS)

$(BIN)/uv:
	@echo '==> Making $(VENV)'
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 10) or sys.exit("Python 3.10+ is needed")'
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --disable-pip-version-check "$$(grep '^uv==' $(PINS))"

$(LLAMA)/bin/llama-server: | $(BIN)/uv
	@echo '==> Installing llama.cpp from conda-forge'
	$(call from_conda_forge,$(LLAMA),'llama.cpp=9222=cpu*')

$(SERVERS)/bin/weed: | $(BIN)/uv
	@echo '==> Installing PostgreSQL, pgvector and SeaweedFS from conda-forge'
	$(call from_conda_forge,$(SERVERS),postgresql=18 pgvector=0.8 seaweedfs=4.18)

$(VENV)/.libraries: $(PINS) | $(BIN)/uv
	@echo '==> Installing the pinned libraries'
	$(INSTALL) --requirement $(PINS)
	@touch $@

# The stamp dates from before the build, so that an edit made during it is not missed.
$(VENV)/.package: $(VENV)/.libraries $(PACKAGE_INPUTS)
	@echo '==> Building the ROS interfaces (a minute or two the first time)'
	@touch $@.started
	$(INSTALL) --no-build-isolation --no-deps --reinstall --editable .
	@mv $@.started $@
