{{- if .Values.networkPolicy.enabled }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: karpenter-health
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "karpenter-health.labels" . | nindent 4 }}
spec:
  podSelector:
    matchLabels:
      {{- include "karpenter-health.selector" . | nindent 6 }}
  policyTypes: [Ingress, Egress]
  ingress:
    - ports:
        - {protocol: TCP, port: {{ .Values.port }}}
      {{- with .Values.networkPolicy.scrapeFrom }}
      from:
        {{- toYaml . | nindent 8 }}
      {{- end }}
  egress:
    # DNS, the Kubernetes API and AWS, none of which has a fixed address.
    - ports:
        - {protocol: UDP, port: 53}
        - {protocol: TCP, port: 53}
        - {protocol: TCP, port: 443}
    # The Pod Identity agent. Instance metadata, and with it the node's role, stays out of reach.
    - to:
        - ipBlock: {cidr: 169.254.170.23/32}
        - ipBlock: {cidr: "fd00:ec2::23/128"}
      ports:
        - {protocol: TCP, port: 80}
    {{- with .Values.networkPolicy.extraEgress }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
{{- end }}
