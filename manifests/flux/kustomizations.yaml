# Goes in the folder that Flux syncs for a cluster. Copy operator/ and instance/ to ./karpenter-health/.
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata:
  name: karpenter-health-operator
  namespace: flux-system
spec:
  interval: 1h
  retryInterval: 1m
  sourceRef: {kind: GitRepository, name: flux-system}
  path: ./karpenter-health/operator
  prune: true
  wait: true
  postBuild:
    substitute:
      # Replace it with where you pushed the image and the chart.
      REGISTRY: 111122223333.dkr.ecr.us-west-2.amazonaws.com
---
# Ready exactly when Karpenter is. It stands alone, so that a broken Karpenter fails nothing else.
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata:
  name: karpenter-health
  namespace: flux-system
spec:
  dependsOn:
    - name: karpenter-health-operator
  # Flux looks at the verdict only this often.
  interval: 5m
  retryInterval: 1m
  # Enough for a rollout of Karpenter and its five minutes of grace.
  timeout: 10m
  sourceRef: {kind: GitRepository, name: flux-system}
  path: ./karpenter-health/instance
  prune: true
  wait: true
---
# An example of what to gate: workloads that need new nodes. Never gate what may carry a fix, such as
# Karpenter's release, its NodePools or its EC2NodeClasses.
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata:
  name: workloads
  namespace: flux-system
spec:
  dependsOn:
    - name: karpenter-health
  interval: 10m
  sourceRef: {kind: GitRepository, name: flux-system}
  path: ./workloads
  prune: true
