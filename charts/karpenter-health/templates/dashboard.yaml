{{- if .Values.grafanaDashboard.enabled }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: karpenter-health-dashboard
  namespace: {{ .Values.grafanaDashboard.namespace | default .Release.Namespace | quote }}
  labels:
    {{- include "karpenter-health.labelsWith" (dict "root" . "own" .Values.grafanaDashboard.labels) | nindent 4 }}
  {{- with .Values.grafanaDashboard.annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
data:
  {{- (.Files.Glob "dashboards/*.json").AsConfig | nindent 2 }}
{{- end }}
