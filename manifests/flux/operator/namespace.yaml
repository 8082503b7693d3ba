apiVersion: v1
kind: Namespace
metadata:
  name: karpenter-health
  labels:
    pod-security.kubernetes.io/enforce: restricted
