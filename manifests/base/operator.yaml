# Generated from charts/karpenter-health by `make manifests`. Do not edit.
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: "karpenter-health"
  namespace: "karpenter-health"
  labels:
    app.kubernetes.io/name: karpenter-health
    app.kubernetes.io/version: "0.2.0"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: karpenter-health
  labels:
    app.kubernetes.io/name: karpenter-health
    app.kubernetes.io/version: "0.2.0"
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
# For `kubectl get karpenterhealth` and the commands `status` and `history`.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: karpenter-health-viewer
  labels:
    app.kubernetes.io/name: karpenter-health
    app.kubernetes.io/version: "0.2.0"
rules:
  - apiGroups: [karpenterhealth.io]
    resources: [karpenterhealths, karpenterhistories]
    verbs: [get, list, watch]
---
# For `karpenter-health check`. A pull request's code runs with it, so it writes nothing and reads no log.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: karpenter-health-pull-request
  labels:
    app.kubernetes.io/name: karpenter-health
    app.kubernetes.io/version: "0.2.0"
rules:
  - apiGroups: [""]
    resources: [nodes, persistentvolumeclaims, persistentvolumes, serviceaccounts, services]
    verbs: [get]
  - apiGroups: [""]
    resources: [events, namespaces, nodes, pods]
    verbs: [list]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: ["aws-auth","karpenter-global-settings"]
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
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: karpenter-health
  labels:
    app.kubernetes.io/name: karpenter-health
    app.kubernetes.io/version: "0.2.0"
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: karpenter-health
subjects:
  - kind: ServiceAccount
    name: "karpenter-health"
    namespace: "karpenter-health"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: karpenter-health-add-ons
  namespace: kube-system
  labels:
    app.kubernetes.io/name: karpenter-health
    app.kubernetes.io/version: "0.2.0"
rules:
  # Which roles may join as nodes. The name also binds a list or a watch, which must select it.
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [aws-auth]
    verbs: [get, list, watch]
  # The CNI's identity and settings.
  - apiGroups: [""]
    resources: [serviceaccounts]
    resourceNames: [aws-node]
    verbs: [get]
  - apiGroups: [apps]
    resources: [daemonsets]
    resourceNames: [aws-node]
    verbs: [get]
  # The CNI reports its missing permissions as Events.
  - apiGroups: [""]
    resources: [events]
    verbs: [list]
  # Whether cluster DNS is up.
  - apiGroups: [discovery.k8s.io]
    resources: [endpointslices]
    verbs: [list]
---
# Kubernetes keeps the Events of cluster-scoped objects in the default namespace.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: karpenter-health-events
  namespace: default
  labels:
    app.kubernetes.io/name: karpenter-health
    app.kubernetes.io/version: "0.2.0"
rules:
  - apiGroups: [events.k8s.io]
    resources: [events]
    verbs: [create]
  # Karpenter's warnings about its NodeClaims, NodePools and EC2NodeClasses.
  - apiGroups: [""]
    resources: [events]
    verbs: [list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: karpenter-health-controller
  namespace: "kube-system"
  labels:
    app.kubernetes.io/name: karpenter-health
    app.kubernetes.io/version: "0.2.0"
rules:
  - apiGroups: [""]
    resources: [pods/log]
    verbs: [get]
  # Karpenter's ServiceAccount is named after its release, so no name can be given here.
  - apiGroups: [""]
    resources: [serviceaccounts]
    verbs: [get, list, watch]
  - apiGroups: [""]
    resources: [pods]
    verbs: [watch]
  # Failed probes, which explain a restart that the log does not.
  - apiGroups: [""]
    resources: [events]
    verbs: [list]
  # Whether a replica leads, and so whose log matters.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [karpenter-leader-election]
    verbs: [get]
  # Where Karpenter 0.32 keeps its settings.
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [karpenter-global-settings]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: karpenter-health-lease
  namespace: "karpenter-health"
  labels:
    app.kubernetes.io/name: karpenter-health
    app.kubernetes.io/version: "0.2.0"
rules:
  # RBAC cannot limit a create by name.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [karpenter-health]
    verbs: [get, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: karpenter-health-add-ons
  namespace: "kube-system"
  labels:
    app.kubernetes.io/name: karpenter-health
    app.kubernetes.io/version: "0.2.0"
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: karpenter-health-add-ons
subjects:
  - kind: ServiceAccount
    name: "karpenter-health"
    namespace: "karpenter-health"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: karpenter-health-events
  namespace: "default"
  labels:
    app.kubernetes.io/name: karpenter-health
    app.kubernetes.io/version: "0.2.0"
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: karpenter-health-events
subjects:
  - kind: ServiceAccount
    name: "karpenter-health"
    namespace: "karpenter-health"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: karpenter-health-controller
  namespace: "kube-system"
  labels:
    app.kubernetes.io/name: karpenter-health
    app.kubernetes.io/version: "0.2.0"
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: karpenter-health-controller
subjects:
  - kind: ServiceAccount
    name: "karpenter-health"
    namespace: "karpenter-health"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: karpenter-health-lease
  namespace: "karpenter-health"
  labels:
    app.kubernetes.io/name: karpenter-health
    app.kubernetes.io/version: "0.2.0"
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: karpenter-health-lease
subjects:
  - kind: ServiceAccount
    name: "karpenter-health"
    namespace: "karpenter-health"
---
apiVersion: v1
kind: Service
metadata:
  name: karpenter-health
  namespace: "karpenter-health"
  labels:
    app.kubernetes.io/name: karpenter-health
    app.kubernetes.io/version: "0.2.0"
spec:
  # Only the leader has metrics, so each pod is scraped by its own address.
  clusterIP: None
  selector:
    app.kubernetes.io/name: karpenter-health
  ports:
    - name: metrics
      port: 8080
      targetPort: metrics
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: karpenter-health
  namespace: "karpenter-health"
  labels:
    app.kubernetes.io/name: karpenter-health
    app.kubernetes.io/version: "0.2.0"
spec:
  replicas: 1
  strategy:
    rollingUpdate:
      # A rollout must not wait for a spare node, or for a host port that the old pod holds.
      maxUnavailable: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: karpenter-health
  template:
    metadata:
      labels:
        app.kubernetes.io/name: karpenter-health
        app.kubernetes.io/version: 0.2.0
    spec:
      serviceAccountName: "karpenter-health"
      dnsPolicy: Default
      # A Service of this name would otherwise set KARPENTER_HEALTH_* variables.
      enableServiceLinks: false
      securityContext:
        fsGroup: 65532
        runAsGroup: 65532
        runAsNonRoot: true
        runAsUser: 65532
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: operator
          image: "karpenter-health:0.2.0"
          imagePullPolicy: IfNotPresent
          args: [operator]
          env:
            - name: POD_NAME
              valueFrom:
                fieldRef:
                  fieldPath: metadata.name
            - name: KARPENTER_HEALTH_LISTEN
              value: "0.0.0.0:8080"
            - name: RUST_LOG
              value: "info"
          ports:
            - name: metrics
              containerPort: 8080
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            timeoutSeconds: 5
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            allowPrivilegeEscalation: false
            capabilities:
              drop:
              - ALL
            readOnlyRootFilesystem: true
          resources:
            limits:
              memory: 256Mi
            requests:
              cpu: 10m
              memory: 64Mi
      priorityClassName: system-cluster-critical
      nodeSelector:
        kubernetes.io/os: linux
      tolerations:
      - key: CriticalAddonsOnly
        operator: Exists
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
            - matchExpressions:
              - key: karpenter.sh/nodepool
                operator: DoesNotExist
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
          - podAffinityTerm:
              labelSelector:
                matchLabels:
                  app.kubernetes.io/name: karpenter-health
              topologyKey: kubernetes.io/hostname
            weight: 100
