{{- if include "karpenter-health.createsRbac" . }}
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: karpenter-health-lease
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "karpenter-health.labels" . | nindent 4 }}
rules:
  # RBAC cannot limit a create by name.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [karpenter-health]
    verbs: [get, patch]
---
{{ include "karpenter-health.binding" (dict "root" . "name" "karpenter-health-lease" "namespace" .Release.Namespace) }}
{{- end }}
