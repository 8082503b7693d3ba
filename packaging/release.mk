# What users install: the image, the binary's archive and the packaged chart.

VERSION := $(shell sed -n 's/^version = "\(.*\)"/\1/p' Cargo.toml)
IMAGE ?= karpenter-health:$(VERSION)
# Such as linux/arm64. Naming one compiles inside the image's build, as does any system but Linux.
PLATFORM ?=
ENGINE ?= $(firstword $(foreach engine,podman docker buildah,$(if $(shell command -v $(engine)),$(engine))))
# Naming a binary packs that one, and builds none.
BINARY ?= $(RELEASE)

.PHONY: release-binary image image-root dist archive chart

release-binary: $(if $(filter file,$(origin BINARY)),optimized)

image-root: release-binary
	rm -rf dist/image-root
	packaging/image-root "$(BINARY)" dist/image-root

ifeq ($(shell uname -s)$(PLATFORM),Linux)
image: image-root
image: IMAGE_FLAGS := --build-arg ROOT=prebuilt
else
image: IMAGE_FLAGS := $(addprefix --platform ,$(PLATFORM))
endif

image: ## Build the container image; IMAGE=name:tag names it
	@test -n "$(ENGINE)" || { echo "Install podman, docker or buildah, or name one with ENGINE=..." >&2; exit 2; }
	$(ENGINE) build --file Containerfile $(IMAGE_FLAGS) --tag "$(IMAGE)" .

dist: archive chart ## Pack the binary and the chart into dist/

archive: release-binary
	packaging/archive "$(BINARY)" $(VERSION) dist

chart: .tools/bin/helm ## Pack the chart alone into dist/
	$(TOOLS)/bin/helm package charts/karpenter-health --destination dist
