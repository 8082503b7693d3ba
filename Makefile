.DEFAULT_GOAL := help
SHELL := bash

TOOLS := $(CURDIR)/.tools
VENV := $(TOOLS)/venv
PYTHON ?= python3
TARGET_DIR := $(abspath $(or $(CARGO_TARGET_DIR),target))
RELEASE := $(TARGET_DIR)/small/karpenter-health
UPSTREAM_DATA ?= $(if $(UPSTREAM),$(TARGET_DIR)/upstream,../shared/data)

export PATH := $(TOOLS)/bin:$(PATH)

# Nothing started from here can reach a real AWS account. The rig replaces the port with its own.
export AWS_ENDPOINT_URL := http://127.0.0.1:1
export AWS_ACCESS_KEY_ID := local
export AWS_SECRET_ACCESS_KEY := local
export AWS_REGION := us-west-2
export AWS_EC2_METADATA_DISABLED := true
unexport AWS_PROFILE AWS_SESSION_TOKEN

# Cargo is called with --workspace, or -p karpenter-health, wherever the AWS SDK is involved:
# another selection unifies other features, and builds the SDK a second time.

.PHONY: help build optimized demo test lint lint-fuzz unit e2e real-tools conformance audit advisories upgrade-from bench soak generate snapshots picture tools rig-tools

help: ## List the targets
	@grep -hE '^[a-z0-9-]+:.*## ' $(MAKEFILE_LIST) | sed -E 's/:.*## /|/' | awk -F'|' '{printf "  %-12s %s\n", $$1, $$2}'

build: ## Build target/debug/karpenter-health
	cargo build --locked -p karpenter-health

optimized: ## Build target/small/karpenter-health, as the image and the archive do
	cargo build --locked --profile small -p karpenter-health

demo: rig-tools build ## Break a local cluster, and watch the operator name the cause
	@cargo run --locked --quiet -p e2e --bin demo

test: lint unit e2e ## Run the lints, the unit tests and the end-to-end tests

lint: tools ## Check formatting, clippy, Python and the workflows
	cargo fmt --all --check
	cargo clippy --locked --workspace --all-targets -- -D warnings
	cargo clippy --locked --workspace --test e2e --test node --test real_tools -- -D warnings
	$(VENV)/bin/ruff check --config e2e/ruff.toml .
	$(VENV)/bin/ruff format --config e2e/ruff.toml --check --exclude '*.md' .
	$(VENV)/bin/mypy --config-file e2e/mypy.ini e2e/aws e2e/git_server.py conformance/extract_upstream.py
ifneq ($(wildcard .github/workflows),)
	$(TOOLS)/bin/actionlint
endif

lint-fuzz: ## Check the formatting and clippy of the fuzz targets
	cargo fmt --manifest-path fuzz/Cargo.toml --check
	cargo clippy --locked --manifest-path fuzz/Cargo.toml --no-default-features -- -D warnings

unit: ## Run the tests that need no rig
	cargo test --locked --workspace

e2e: tools build ## Run the end-to-end tests; ONLY=word picks some by name
	cargo test --locked --workspace --test e2e -- --test-threads=1 $(ONLY)

real-tools: rig-tools .tools/bin/aws .tools/bin/tofu build ## Paste fixes into the AWS CLI, and check OpenTofu's plans
	cargo test --locked --workspace --test real_tools --no-run
	unshare --map-root-user --net sh -c \
	  'ip link set lo up && cargo test --frozen --workspace --test real_tools -- --test-threads=1 $(ONLY)'

audit: .tools/bin/cargo-deny ## Check the dependencies' licences and sources
	cargo deny --locked check licenses bans sources

advisories: .tools/bin/cargo-deny ## Check the dependencies against RustSec's database, which it downloads
	cargo deny --locked check advisories

conformance: .tools/venv/installed ## Compare with iam-simulate, and with the clone of Karpenter that UPSTREAM names
ifdef UPSTREAM
	$(VENV)/bin/python conformance/extract_upstream.py "$(UPSTREAM)" "$(TARGET_DIR)/upstream"
endif
	@test -d "$(UPSTREAM_DATA)" || { \
	  echo "Set UPSTREAM to a clone of aws/karpenter-provider-aws (see docs/development.md)" >&2; \
	  exit 2; }
	conformance/iam-simulate/run
	UPSTREAM_DATA="$(abspath $(UPSTREAM_DATA))" cargo run --locked -p karpenter-health-diagnosis --example conformance
	UPSTREAM_DATA="$(abspath $(UPSTREAM_DATA))" cargo run --locked -p karpenter-health-change --example admission

FROM ?= d5b7216
EARLIER := $(TARGET_DIR)/earlier/$(FROM)

$(EARLIER)/target/debug/karpenter-health:
	mkdir -p "$(EARLIER)"
	git archive "$(FROM)" | tar -x -C "$(EARLIER)"
	cd "$(EARLIER)" && cargo build --locked --target-dir target -p karpenter-health

upgrade-from: rig-tools .tools/bin/helm .tools/bin/aws build $(EARLIER)/target/debug/karpenter-health ## Upgrade a running install of the commit FROM, by the changelog
	cargo build --locked -p e2e --bin upgrade-from
	unshare --map-root-user --net sh -c 'ip link set lo up && "$$@"' sh \
	  "$(TARGET_DIR)/debug/upgrade-from" "$(EARLIER)" "$(EARLIER)/target/debug/karpenter-health"

bench: rig-tools .tools/bin/aws optimized ## Measure a release build against docs/performance.md; ONLY=word picks a row
	KARPENTER_HEALTH="$(RELEASE)" cargo run --locked --quiet -p e2e --bin bench -- $(ONLY)

soak: rig-tools optimized ## Run a release build through random faults; MINUTES=20 and SEED=1 are the defaults
	KARPENTER_HEALTH="$(RELEASE)" cargo run --locked --quiet -p e2e --bin soak -- $(or $(MINUTES),20) $(SEED)

generate: ## Rewrite the files that are generated from the code
	INSTA_UPDATE=always cargo test --workspace --lib generated_examples
	UPDATE_GENERATED=1 cargo test --workspace generated

snapshots: rig-tools build ## Rewrite examples/snapshots
	cargo run --locked --quiet -p e2e --bin example-snapshots

picture: build ## Rewrite the pictures of the reports
	cargo run --locked --quiet -p e2e --bin picture

tools: rig-tools .tools/bin/helm $(if $(wildcard .github/workflows),.tools/bin/actionlint) ## Install the tools into .tools

rig-tools: .tools/venv/installed $(if $(KUBEBUILDER_ASSETS),,.tools/bin/kube-apiserver)

.tools/bin/kube-apiserver:
	@e2e/install-tool control-plane

.tools/bin/actionlint .tools/bin/aws .tools/bin/cargo-deny .tools/bin/flux .tools/bin/helm .tools/bin/tofu:
	@e2e/install-tool $(@F)

.tools/venv/installed: e2e/requirements.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' || { \
	  echo "The rig needs Python 3.11 or newer: name one with PYTHON=..." >&2; exit 2; }
	@echo "Installing moto, ruff and mypy"
	@$(PYTHON) -m venv --clear $(VENV)
	@$(VENV)/bin/pip install --quiet --disable-pip-version-check --requirement $<
	@touch $@

include e2e/live.mk $(wildcard packaging/*.mk)
