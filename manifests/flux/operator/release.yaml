apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata:
  name: karpenter-health
  namespace: karpenter-health
spec:
  interval: 1h
  chartRef:
    kind: OCIRepository
    name: karpenter-health
  install:
    crds: CreateReplace
    remediation:
      retries: 3
  upgrade:
    # The default, Skip, would leave the CRD at its first version.
    crds: CreateReplace
    remediation:
      retries: 3
  values:
    image:
      repository: ${REGISTRY}/karpenter-health
    karpenterNamespaces: [kube-system]
    # These two need the Prometheus Operator. Give them the labels that your Prometheus selects by.
    serviceMonitor:
      enabled: true
      labels: {release: kube-prometheus-stack}
    prometheusRule:
      enabled: true
      labels: {release: kube-prometheus-stack}
