# The chart with its default values. Name your image in an overlay, as in ../samples/overlay.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../crd
  - namespace.yaml
  - operator.yaml
