{{- if and .Values.podDisruptionBudget.enabled (gt (int .Values.replicas) 1) }}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: karpenter-health
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "karpenter-health.labels" . | nindent 4 }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      {{- include "karpenter-health.selector" . | nindent 6 }}
{{- end }}
