{{- if .Values.instance.create }}
apiVersion: karpenterhealth.io/v1alpha1
kind: KarpenterHealth
metadata:
  name: default
  labels:
    {{- include "karpenter-health.labels" . | nindent 4 }}
spec:
  {{- toYaml .Values.instance.spec | nindent 2 }}
{{- end }}
