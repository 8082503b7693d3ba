{{- if include "karpenter-health.createsRbac" . }}
# Kubernetes keeps the Events of cluster-scoped objects in the default namespace.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: karpenter-health-events
  namespace: default
  labels:
    {{- include "karpenter-health.labels" . | nindent 4 }}
rules:
  - apiGroups: [events.k8s.io]
    resources: [events]
    verbs: [create]
  # Karpenter's warnings about its NodeClaims, NodePools and EC2NodeClasses.
  - apiGroups: [""]
    resources: [events]
    verbs: [list]
---
{{ include "karpenter-health.binding" (dict "root" . "name" "karpenter-health-events" "namespace" "default") }}
{{- end }}
