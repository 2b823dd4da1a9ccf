SHELL := bash
.SHELLFLAGS := -euo pipefail -c
TARGET := $(or $(CARGO_TARGET_DIR),target)
SNUG := $(TARGET)/debug/snug
HELM = "$$(tests/lab/tools helm)"
REFERENCE := cli crds settings
GENERATED := manifests/chart/files/crds.yaml manifests/install.yaml $(REFERENCE:%=docs/reference/%.md)
SCRIPTS := .ci/run certs/generate tests/artifacts tests/fuzz/run tests/install tests/released/lock tests/run \
	$(wildcard release/* tests/kind/* tests/lab/*)
DIST ?= dist

.PHONY: help build release demo quick test conformance simulate faults fuzz bench bench-scale bench-in-process bench-reaction generate lock-release lint check

help: ## List these targets
	@sed -n 's/^\([a-z-]*\):.*## /\1\t/p' Makefile | expand -t 16

build: ## Build snug, unoptimised
	cargo build --locked

release: ## Write the image, the chart, the command line's archive, checksums and a krew manifest into DIST
	$(if $(BINARY),,cargo build --release --locked)
	@release/image $(or $(BINARY),$(TARGET)/release/snug) $(DIST)
	@release/archive $(or $(BINARY),$(TARGET)/release/snug) $(DIST)
	@release/chart $(DIST)
	@release/index $(DIST)

demo: build ## Watch a Pod being sized, resized and measured on a throw-away cluster
	@tests/lab/demo $(SNUG)

quick: lint ## Lint, and run the unit and offline tests: a few minutes, with no cluster
	@tests/run unit

test: ## Run every tier of tests that this machine can, or those in TIERS
	@tests/run $(TIERS)

conformance: ## Check against other projects' files, in SAMPLES
	@tests/run conformance

simulate: ## Run the simulation's long form: the histories in SEEDS
	SEEDS=$(or $(SEEDS),0..3000) cargo test --locked --bin snug simulation

faults: ## Put two replicas through every fault, under steady Pod creation
	cargo test --locked --test cluster --no-run
	tests/lab/cluster control cargo test --locked --quiet --test cluster -- faults:: --nocapture

fuzz: ## Fuzz each parser, or those in PARSERS, for 5 minutes
	@tests/fuzz/run $(PARSERS)

bench: bench-scale bench-in-process bench-reaction ## Run every benchmark

bench-scale: ## Measure on an API server with each number of WORKLOADS: everything, or the PARTS named
	cargo bench --locked --bench scale --no-run
	tests/lab/cluster api cargo bench --locked --quiet --bench scale -- $(PARTS)

bench-in-process: ## Measure the index and the applier with 50,000 workloads, and no API server
	cargo run --locked --release --example in-process --features in-process

bench-reaction: ## Measure how soon snug reacts under a kubelet
	cargo bench --locked --bench reaction --no-run
	tests/lab/cluster node cargo bench --locked --quiet --bench reaction

generate: build ## Write the CRDs, install.yaml and docs/reference
	$(SNUG) crds > manifests/chart/files/crds.yaml
	$(HELM) template snug manifests/chart --namespace snug-system --set createNamespace=true > manifests/install.yaml
	for page in $(REFERENCE); do $(SNUG) reference $$page > docs/reference/$$page.md; done

lock-release: ## Record what the commit in RELEASE stores and offers, as fixtures for every later commit
	@tests/released/lock $(or $(RELEASE),HEAD) $(BINARY)

lint: build ## Check formatting, types, lints, dependencies, scripts, workflows, the chart, its alerts and the generated files
	cargo fmt --check
	cargo clippy --locked --all-targets -- -D warnings
	cargo clippy --locked --test cluster --test conformance --examples --features fuzz,in-process -- -D warnings
	"$$(tests/lab/tools cargo-deny)" --locked check --config .ci/deny.toml --hide-inclusion-graph licenses bans
	"$$(tests/lab/tools shellcheck)" --external-sources $(SCRIPTS)
	"$$(tests/lab/tools actionlint)" -shellcheck "$$(tests/lab/tools shellcheck)" .github/workflows/* docs/sizes-workflow.yaml
	$(HELM) lint --strict --quiet manifests/chart
	"$$(tests/lab/tools promtool)" test rules tests/alerts.yaml
	before=$$(cat $(GENERATED)) && $(MAKE) --silent generate && diff <(echo "$$before") <(cat $(GENERATED))

check: lint test ## Everything that CI runs
