{{- if include "karpenter-health.createsRbac" . }}
{{- range .Values.karpenterNamespaces }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: karpenter-health-controller
  namespace: {{ . | quote }}
  labels:
    {{- include "karpenter-health.labels" $ | nindent 4 }}
rules:
  - apiGroups: [""]
    resources: [pods/log]
    verbs: [get]
  # Karpenter's ServiceAccount is named after its release, so no name can be given here.
  - apiGroups: [""]
    resources: [serviceaccounts]
    verbs: [get, list, watch]
  - apiGroups: [""]
    resources: [pods]
    verbs: [watch]
  # Failed probes, which explain a restart that the log does not.
  - apiGroups: [""]
    resources: [events]
    verbs: [list]
  # Whether a replica leads, and so whose log matters.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [karpenter-leader-election]
    verbs: [get]
  # Where Karpenter 0.32 keeps its settings.
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [karpenter-global-settings]
    verbs: [get]
---
{{ include "karpenter-health.binding" (dict "root" $ "name" "karpenter-health-controller" "namespace" .) }}
{{- end }}
{{- end }}
