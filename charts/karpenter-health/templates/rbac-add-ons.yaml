apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: karpenter-health-add-ons
  namespace: kube-system
  labels:
    {{- include "karpenter-health.labels" . | nindent 4 }}
rules:
  # Which roles may join as nodes.
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [aws-auth]
    verbs: [get]
  # The CNI's identity and settings.
  - apiGroups: [""]
    resources: [serviceaccounts]
    resourceNames: [aws-node]
    verbs: [get]
  - apiGroups: [apps]
    resources: [daemonsets]
    resourceNames: [aws-node]
    verbs: [get]
  # Whether cluster DNS is up.
  - apiGroups: [discovery.k8s.io]
    resources: [endpointslices]
    verbs: [list]
---
{{ include "karpenter-health.binding" (dict "root" . "name" "karpenter-health-add-ons" "namespace" "kube-system") }}
