apiVersion: v2
name: karpenter-health
description: Names the root cause, its proof and its fix when Karpenter breaks on EKS
type: application
version: 0.2.0
appVersion: 0.2.0
# The suffix admits EKS's own version strings, such as v1.34.1-eks-113cf36.
kubeVersion: ">=1.25.0-0"
keywords: [karpenter, eks, diagnostics]
annotations:
  artifacthub.io/license: Apache-2.0
