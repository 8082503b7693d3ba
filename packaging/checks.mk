# Checks of the chart, the manifests and the image.

.PHONY: manifests lint-chart conformance-gitops e2e-node

tools: .tools/bin/prometheus
lint: lint-chart
generate: manifests
conformance: conformance-gitops

manifests: .tools/bin/helm
	packaging/render-manifests

lint-chart: .tools/bin/helm
	$(TOOLS)/bin/helm lint --quiet --strict charts/karpenter-health --set image.repository=karpenter-health
	packaging/render-manifests --check
	@for line in 'version: $(VERSION)' 'appVersion: $(VERSION)'; do \
	  grep -qx "$$line" charts/karpenter-health/Chart.yaml || { echo "Chart.yaml must say $$line" >&2; exit 1; }; done
	@grep -qx '    tag: $(VERSION)' manifests/flux/operator/source.yaml || { \
	  echo "manifests/flux/operator/source.yaml must name the tag $(VERSION)" >&2; exit 1; }

conformance-gitops:
	conformance/flux/run

NODE_IMAGE := localhost/karpenter-health:e2e
NODE_TEST ?= cargo test --locked --workspace --test node

e2e-node: rig-tools .tools/bin/helm .tools/containerd/usr/bin/containerd ## Run the image under a real kubelet (Debian, as root)
	@test -x $(TOOLS)/control-plane/bin/kubelet || { \
	  echo "This needs conda-forge's kubelet: install micromamba, remove .tools and try again" >&2; exit 2; }
	$(MAKE) image IMAGE=$(NODE_IMAGE)
	$(NODE_TEST) --no-run
	packaging/node/run "$(ENGINE)" $(NODE_IMAGE) $(NODE_TEST)

.tools/bin/prometheus:
	@packaging/install-prometheus

.tools/containerd/usr/bin/containerd:
	@packaging/unpack-debian .tools/containerd containerd runc
