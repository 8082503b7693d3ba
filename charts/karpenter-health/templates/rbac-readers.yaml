{{- /* Binds a role of this file to the groups that the values name. */}}
{{- define "karpenter-health.groupBinding" -}}
{{- with .groups }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $.name }}
  labels:
    {{- include "karpenter-health.labels" $.root | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: {{ $.name }}
subjects:
  {{- range . }}
  - apiGroup: rbac.authorization.k8s.io
    kind: Group
    name: {{ . | quote }}
  {{- end }}
{{- end }}
{{- end }}

{{- if include "karpenter-health.createsRbac" . }}
# For `kubectl get karpenterhealth` and the commands `status` and `history`.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: karpenter-health-viewer
  labels:
    {{- include "karpenter-health.labels" . | nindent 4 }}
rules:
  - apiGroups: [karpenterhealth.io]
    resources: [karpenterhealths, karpenterhistories]
    verbs: [get, list, watch]
{{- include "karpenter-health.groupBinding" (dict "root" . "name" "karpenter-health-viewer" "groups" (.Values.rbac | default dict).viewerGroups) }}
---
{{- $named := (.Values.rbac | default dict).pullRequestConfigMaps | default list }}
# For `karpenter-health check`. A pull request's code runs with it, so it writes nothing and reads no log.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: karpenter-health-pull-request
  labels:
    {{- include "karpenter-health.labels" . | nindent 4 }}
rules:
  - apiGroups: [""]
    resources: [nodes, persistentvolumeclaims, persistentvolumes, serviceaccounts, services]
    verbs: [get]
  - apiGroups: [""]
    resources: [events, namespaces, nodes, pods]
    verbs: [list]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: {{ concat (list "aws-auth" "karpenter-global-settings") $named | toJson }}
    verbs: [get]
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
    verbs: [list]
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    verbs: [get, list]
  - apiGroups: [apps]
    resources: [daemonsets, deployments]
    verbs: [get, list]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [karpenter-leader-election]
    verbs: [get]
  - apiGroups: [discovery.k8s.io]
    resources: [endpointslices]
    verbs: [list]
  # Flux may have put secrets into a release's values, so only Karpenter's are readable.
  - apiGroups: [helm.toolkit.fluxcd.io]
    resources: [helmreleases]
    resourceNames: [karpenter, karpenter-crd]
    verbs: [get]
  - apiGroups: [kustomize.toolkit.fluxcd.io]
    resources: [kustomizations]
    verbs: [get, list]
  - apiGroups: [source.toolkit.fluxcd.io]
    resources: [helmcharts, helmrepositories, ocirepositories]
    verbs: [get]
  - apiGroups: [karpenter.sh, karpenter.k8s.aws]
    resources: [ec2nodeclasses, nodeclaims, nodeoverlays, nodepools]
    verbs: [list]
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [list]
  - apiGroups: [storage.k8s.io]
    resources: [csinodes, storageclasses, volumeattachments]
    verbs: [get, list]
{{- include "karpenter-health.groupBinding" (dict "root" . "name" "karpenter-health-pull-request" "groups" (.Values.rbac | default dict).pullRequestGroups) }}
{{- end }}
