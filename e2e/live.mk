# The rig's live mode, which runs the real Karpenter and Flux. See docs/live-tests.md.

.PHONY: live live-short live-record live-demo live-machine live-tools

PROGRAMS := .tools/programs
SIMULATOR := conformance/iam-simulate/node_modules/.package-lock.json
comma := ,
LIVE_RELEASES := $(or $(subst $(comma), ,$(KARPENTER)),1.15.0 1.8.2)
LIVE_SHORT := healthy-with,report-1,report-2-the-role-was,lacks-create-fleet,vcpu-quota,may-not-join,refutation-,every-request

# Is not empty if ONLY is, or if one of its words is part of one of these names.
chooses = $(if $(ONLY),$(foreach word,$(subst $(comma), ,$(ONLY)),$(findstring $(word),$(1))),all)
# Each program takes minutes to build, so one that only a few scenarios need is built only for those.
LIVE_PROGRAMS := $(LIVE_RELEASES:%=karpenter-%) \
  $(if $(strip $(call chooses,report-5-helm-left-the-crds-at-1-0 report-5-the-conversion-webhook-is-in-another-namespace)),karpenter-1.0.8) \
  $(if $(strip $(call chooses,flux-holds-workloads-through-an-upgrade flux-holds-workloads-until-the-repair \
    flux-fails-at-once-with-the-documented-expressions flux-passes-only-a-verdict-on-the-present-spec \
    flux-holds-only-the-team-whose-pool-is-broken)), \
    karpenter-1.8.2 karpenter-1.15.0 source-controller kustomize-controller) \
  $(if $(strip $(call chooses,upgrade-by-the-printed-steps)),karpenter-1.8.2 karpenter-1.15.0) \
  $(if $(strip $(call chooses,compare-flux)),karpenter-1.15.0 source-controller kustomize-controller helm-controller)

# A whole run keeps every core busy, so it is worth the optimized build. A few scenarios are not.
live: live-tools $(if $(ONLY),build,optimized) ## Play scenarios against the real Karpenter; ONLY=word and KARPENTER=1.8.2 pick some
	$(if $(ONLY),,KARPENTER_HEALTH="$(or $(KARPENTER_HEALTH),$(RELEASE))") cargo run --locked --quiet -p e2e --bin live

live-short: ## Play the few scenarios that .ci/run does
	$(MAKE) live KARPENTER=1.15.0 ONLY=$(LIVE_SHORT)

live-record: ## As live, and rewrite e2e/recorded from the scenarios that pass
	RECORD=1 $(MAKE) live

live-demo: ## Show a pod stuck under the real Karpenter, the cause, the fix, and the node arriving
	@$(MAKE) --no-print-directory live-tools build KARPENTER=1.15.0 ONLY=none
	@cargo run --locked --quiet -p e2e --bin live-demo

live-tools: live-machine rig-tools .tools/bin/helm .tools/bin/kube-scheduler $(SIMULATOR) \
  $(if $(filter source-controller,$(LIVE_PROGRAMS)),.tools/bin/flux) $(LIVE_PROGRAMS:%=$(PROGRAMS)/%)

live-machine:
	@for program in go node npm git ip unshare; do command -v $$program >/dev/null || { \
	  echo "The live rig needs $$program, which is not on PATH. make test and make demo do not." >&2; exit 2; }; done
	@unshare --map-root-user --net --pid --mount-proc --kill-child ip link set lo up || { \
	  echo "The live rig needs user, network and process namespaces, which this machine does not allow." >&2; exit 2; }
	@for release in $(LIVE_RELEASES); do test -d e2e/programs/karpenter-$$release || { \
	  echo "KARPENTER is $$release, and e2e/programs has no such release." >&2; exit 2; }; done

# The envtest archive has neither of the two.
.tools/bin/kube-scheduler: | .tools/bin/kube-apiserver
	@test -x .tools/control-plane/bin/kube-scheduler || { \
	  echo "The live rig needs conda-forge's Kubernetes: install micromamba, remove .tools and try again." >&2; exit 2; }
	@ln -sf ../control-plane/bin/kube-controller-manager ../control-plane/bin/kube-scheduler .tools/bin

$(SIMULATOR): conformance/iam-simulate/package-lock.json
	cd $(<D) && npm ci --include=dev --ignore-scripts --no-audit --no-fund

$(PROGRAMS)/%: e2e/programs/%/go.sum
	@e2e/programs/build $*
