{{- if .Values.serviceMonitor.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: karpenter-health
  namespace: {{ .Values.serviceMonitor.namespace | default .Release.Namespace | quote }}
  labels:
    {{- include "karpenter-health.labelsWith" (dict "root" . "own" .Values.serviceMonitor.labels) | nindent 4 }}
spec:
  namespaceSelector:
    matchNames: [{{ .Release.Namespace | quote }}]
  selector:
    matchLabels:
      {{- include "karpenter-health.selector" . | nindent 6 }}
  endpoints:
    - port: metrics
      # Keeps the namespace of waiting pods from being replaced by the operator's own.
      honorLabels: true
      interval: {{ .Values.serviceMonitor.interval }}
      {{- with .Values.serviceMonitor.relabelings }}
      relabelings:
        {{- toYaml . | nindent 8 }}
      {{- end }}
{{- end }}
