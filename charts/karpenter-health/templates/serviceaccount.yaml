{{- if .Values.serviceAccount.create }}
{{- $annotations := deepCopy (.Values.serviceAccount.annotations | default dict) }}
{{- with .Values.aws.roleArn }}
{{- $_ := set $annotations "eks.amazonaws.com/role-arn" . }}
{{- end }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ .Values.serviceAccount.name | quote }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "karpenter-health.labels" . | nindent 4 }}
  {{- with $annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
{{- else if .Values.aws.roleArn }}
{{- fail "aws.roleArn annotates the chart's ServiceAccount, but serviceAccount.create is false: annotate your own instead" }}
{{- end }}
