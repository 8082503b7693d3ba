{{/* One operator serves one cluster, so no name here depends on the release's. */}}

{{- define "karpenter-health.selector" -}}
app.kubernetes.io/name: karpenter-health
{{- end }}

{{- define "karpenter-health.labels" -}}
{{ include "karpenter-health.selector" . }}
app.kubernetes.io/instance: {{ .Release.Name | quote }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
helm.sh/chart: {{ printf "%s-%s" .Chart.Name .Chart.Version | replace "+" "_" | trunc 63 | trimSuffix "-" }}
{{- with omit (.Values.commonLabels | default dict) "app.kubernetes.io/name" "app.kubernetes.io/instance" "app.kubernetes.io/version" "app.kubernetes.io/managed-by" "helm.sh/chart" }}
{{ toYaml . }}
{{- end }}
{{- end }}

{{/* The chart's labels, with an object's own in place of any of the same name. */}}
{{- define "karpenter-health.labelsWith" -}}
{{- mergeOverwrite (include "karpenter-health.labels" .root | fromYaml) (.own | default dict) | toYaml }}
{{- end }}

{{/* The value is absent after `helm upgrade --reuse-values` from a chart that had none. */}}
{{- define "karpenter-health.createsRbac" -}}
{{- if dig "create" true (.Values.rbac | default dict) }}true{{ end }}
{{- end }}

{{- define "karpenter-health.image" -}}
{{- with .Values.image -}}
{{- required "Set image.repository to where you pushed the image (see docs/install.md)" .repository -}}
:{{ .tag | default $.Chart.AppVersion }}{{ with .digest }}@{{ . }}{{ end }}
{{- end }}
{{- end }}

{{/* Binds the role `name` to the operator: in `namespace`, or without one, cluster-wide. */}}
{{- define "karpenter-health.binding" -}}
{{- $kind := empty .namespace | ternary "ClusterRole" "Role" -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata:
  name: {{ .name }}
  {{- with .namespace }}
  namespace: {{ . | quote }}
  {{- end }}
  labels:
    {{- include "karpenter-health.labels" .root | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ $kind }}
  name: {{ .name }}
subjects:
  - kind: ServiceAccount
    name: {{ .root.Values.serviceAccount.name | quote }}
    namespace: {{ .root.Release.Namespace | quote }}
{{- end }}
