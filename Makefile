CARGO ?= cargo
BIN := $(or $(CARGO_TARGET_DIR),target)

# Strimzi's operators listen on every interface.
OWN_NETWORK := unshare --net --map-root-user sh -c 'ip link set lo up && exec "$$@"' sh

# The allocator's defaults minimize the operator's memory, and would cost the simulation a third of its speed.
SIMULATION_MALLOC_CONF := narenas:4,tcache_max:32768,tcache_nslots_small_max:200,dirty_decay_ms:-1

.PHONY: help demo up down test lint generate verify bench chaos model build

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z]+:.*## / {printf "  %-10s %s\n", $$1, $$2}' $(MAKEFILE_LIST)

demo: build ## Start a local Kafka and Kubernetes, show the main job, and stop them
	@$(BIN)/debug/stack demo

up: build ## The demo, left running
	@$(BIN)/debug/stack up

down: ## Stop what `make up` started
	@test -x $(BIN)/debug/stack || $(MAKE) --no-print-directory build
	@$(BIN)/debug/stack down

test: build ## The pure, simulation and end-to-end tests. T=word runs those with the word in their name; ALL=1 adds a slow one
	$(CARGO) test --locked --workspace --tests -- $(T) $(if $(ALL),--include-ignored)

lint: ## rustfmt and clippy
	$(CARGO) fmt --all --check
	$(CARGO) clippy --locked --workspace --all-targets -- -D warnings

generate: ## Write the CRDs, the refused examples and the reference pages from the code
	$(CARGO) build --locked --workspace --examples
	$(BIN)/debug/examples/generate

verify: ## Fail if `make generate` would change anything
	$(CARGO) build --locked --workspace --examples
	$(BIN)/debug/examples/generate --check

bench: release-bench ## Time weir beside the floor. B=name runs one part, and STRIMZI=directory adds Strimzi
	@$(if $(STRIMZI),$(OWN_NETWORK)) $(BIN)/release/bench $(B)

chaos: release-chaos ## Ten minutes of edits, kills and restarts under live traffic. MINUTES=n changes that
	@$(BIN)/release/chaos $(MINUTES)

model: release-simulate ## A million runs of the simulation. RUNS=n and SEED=n change that
	@MALLOC_CONF=$(SIMULATION_MALLOC_CONF) $(BIN)/release/simulate $(or $(RUNS),1000000) $(SEED)

build:
	@$(CARGO) build --locked --workspace

release-%:
	@$(CARGO) build --locked --workspace --release --bin weir --bin $*
