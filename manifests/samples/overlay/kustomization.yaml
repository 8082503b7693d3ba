apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../../base
# Do not set `namespace` here: the base's Roles belong in kube-system and default.
images:
  - name: karpenter-health
    # Replace it with where you pushed the image.
    newName: 111122223333.dkr.ecr.us-west-2.amazonaws.com/karpenter-health
patches:
  # Replace kube-system with Karpenter's namespace if that is another. The right to read its logs moves there.
  - target: {name: karpenter-health-controller}
    patch: |
      - {op: replace, path: /metadata/namespace, value: kube-system}
