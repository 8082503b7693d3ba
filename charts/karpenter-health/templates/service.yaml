apiVersion: v1
kind: Service
metadata:
  name: karpenter-health
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "karpenter-health.labels" . | nindent 4 }}
spec:
  # Only the leader has metrics, so each pod is scraped by its own address.
  clusterIP: None
  selector:
    {{- include "karpenter-health.selector" . | nindent 4 }}
  ports:
    - name: metrics
      port: {{ .Values.port }}
      targetPort: metrics
