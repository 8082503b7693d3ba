{{- if include "karpenter-health.createsRbac" . }}
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: karpenter-health-add-ons
  namespace: kube-system
  labels:
    {{- include "karpenter-health.labels" . | nindent 4 }}
rules:
  # Which roles may join as nodes. The name also binds a list or a watch, which must select it.
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [aws-auth]
    verbs: [get, list, watch]
  # The CNI's identity and settings.
  - apiGroups: [""]
    resources: [serviceaccounts]
    resourceNames: [aws-node]
    verbs: [get]
  - apiGroups: [apps]
    resources: [daemonsets]
    resourceNames: [aws-node]
    verbs: [get]
  # The CNI reports its missing permissions as Events.
  - apiGroups: [""]
    resources: [events]
    verbs: [list]
  # Whether cluster DNS is up.
  - apiGroups: [discovery.k8s.io]
    resources: [endpointslices]
    verbs: [list]
---
{{ include "karpenter-health.binding" (dict "root" . "name" "karpenter-health-add-ons" "namespace" "kube-system") }}
{{- end }}
