apiVersion: source.toolkit.fluxcd.io/v1
kind: OCIRepository
metadata:
  name: karpenter-health
  namespace: karpenter-health
spec:
  interval: 1h
  url: oci://${REGISTRY}/charts/karpenter-health
  # Logs in to ECR as source-controller's own role. For another registry, remove it.
  provider: aws
  ref:
    tag: 0.2.0
  layerSelector:
    mediaType: application/vnd.cncf.helm.chart.content.v1.tar+gzip
    operation: copy
