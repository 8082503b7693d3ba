{{- if include "karpenter-health.createsRbac" . }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: karpenter-health
  labels:
    {{- include "karpenter-health.labels" . | nindent 4 }}
rules:
  - apiGroups: [karpenterhealth.io]
    resources: [karpenterhealths]
    verbs: [get, list, watch]
  - apiGroups: [karpenterhealth.io]
    resources: [karpenterhealths/status]
    verbs: [patch]
  # The record of how nodes ended.
  - apiGroups: [karpenterhealth.io]
    resources: [karpenterhistories]
    verbs: [list, create, update, delete]
  # Tells the owners of a waiting pod why it waits.
  - apiGroups: [events.k8s.io]
    resources: [events]
    verbs: [create]
  # Finds Karpenter, whatever its name and namespace.
  - apiGroups: [apps]
    resources: [deployments]
    verbs: [list, watch]
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    verbs: [get, list, watch]
  - apiGroups: [karpenter.sh]
    resources: [nodepools, nodeclaims]
    verbs: [list, watch]
  - apiGroups: [karpenter.k8s.aws]
    resources: [ec2nodeclasses]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [nodes]
    verbs: [get, list]
  # Karpenter's pods and the add-ons', the pods that wait for a node, and those of a node that ends.
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, watch]
  # Whether a pool could take a waiting pod: what DaemonSets add to each node, and where the pod's volumes lie.
  - apiGroups: [apps]
    resources: [daemonsets]
    verbs: [list]
  - apiGroups: [""]
    resources: [persistentvolumeclaims, persistentvolumes]
    verbs: [get]
  - apiGroups: [storage.k8s.io]
    resources: [storageclasses]
    verbs: [get]
  # Which namespaces a pod's affinity selects by their labels.
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [list]
  # What holds a node that does not leave.
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [list]
  - apiGroups: [storage.k8s.io]
    resources: [volumeattachments]
    verbs: [list]
  # Why Karpenter refuses a pod, or a pod gets no address. A pod's Events are in its own namespace.
  - apiGroups: [""]
    resources: [events]
    verbs: [list]
  # Webhooks that an old release left behind, and whether their Services exist.
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
    verbs: [list]
  - apiGroups: [""]
    resources: [services]
    verbs: [get]
---
{{ include "karpenter-health.binding" (dict "root" . "name" "karpenter-health") }}
{{- end }}
