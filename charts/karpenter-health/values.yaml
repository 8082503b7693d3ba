image:
  # Required. Where you pushed the image that `make image` builds.
  repository: ""
  # The default is the chart's appVersion.
  tag: ""
  # Such as sha256:0123…. It pins the image whatever the tag says.
  digest: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# Added to every object, and to the pods. They do not replace the chart's own labels.
commonLabels: {}

rbac:
  # Without the chart's roles, grant what docs/permissions.md lists yourself.
  create: true
  # Groups that may read the verdict, which names roles and subnets and quotes log lines.
  viewerGroups: []
  # Groups that may run `karpenter-health check`. They can write nothing.
  pullRequestGroups: []
  # The ConfigMaps that those groups may read, by name: those of Flux's `substituteFrom` and of Karpenter's `valuesFrom`.
  pullRequestConfigMaps: []

# The namespaces in which the operator may read pod logs. List the one that Karpenter runs in.
# Each must exist already.
karpenterNamespaces: [kube-system]

serviceAccount:
  create: true
  # It does not follow the release's name, so that a rename cannot undo a Pod Identity association.
  name: karpenter-health
  annotations: {}

aws:
  # For IRSA, the role to assume. For Pod Identity, leave it empty and create an association.
  roleArn: ""
  # Sets AWS_REGION. EKS injects it along with either kind of identity.
  region: ""

proxy:
  # Such as http://proxy.example.com:3128. Calls to AWS go through it.
  url: ""
  # Hosts to call directly. The Kubernetes API and the sources of credentials always are.
  noProxy: []

# With more than one, a leader is elected and a PodDisruptionBudget is added.
replicas: 1
podDisruptionBudget:
  enabled: true

# Keeps the operator running when the CNI is what broke. Only the `privileged` Pod Security level allows it.
hostNetwork: false
# Where /metrics, /healthz and /readyz are served. On an IPv6 cluster, the address is "[::]".
# With hostNetwork, the port must be free on the node.
listenAddress: 0.0.0.0
port: 8080
# The node's resolver: cluster DNS may itself be waiting for Karpenter's nodes.
dnsPolicy: Default

# A filter such as `debug` or `info,kube=debug`.
logLevel: info
resources:
  requests: {cpu: 10m, memory: 64Mi}
  limits: {memory: 256Mi}

priorityClassName: system-cluster-critical
nodeSelector:
  kubernetes.io/os: linux
tolerations:
  - {key: CriticalAddonsOnly, operator: Exists}
affinity:
  # It must not depend on the nodes that a broken Karpenter fails to provide.
  nodeAffinity:
    requiredDuringSchedulingIgnoredDuringExecution:
      nodeSelectorTerms:
        - matchExpressions:
            - {key: karpenter.sh/nodepool, operator: DoesNotExist}
  podAntiAffinity:
    preferredDuringSchedulingIgnoredDuringExecution:
      - weight: 100
        podAffinityTerm:
          topologyKey: kubernetes.io/hostname
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: karpenter-health

topologySpreadConstraints: []

# Each is merged over the chart's own, which meet the Pod Security level `restricted`.
podSecurityContext: {}
securityContext: {}

podAnnotations: {}
podLabels: {}
extraEnv: []
extraVolumes: []
extraVolumeMounts: []

networkPolicy:
  # Lets in scrapes, and lets out DNS, HTTPS and calls to the Pod Identity agent.
  enabled: false
  # The peers that may scrape. Empty admits any.
  scrapeFrom: []
  # More egress rules, as for a proxy's port.
  extraEgress: []

serviceMonitor:
  enabled: false
  # The default is the release's, here and for the rules and the dashboard.
  namespace: ""
  # Whatever your Prometheus selects by, such as `release: kube-prometheus-stack`.
  labels: {}
  interval: 30s
  relabelings: []

prometheusRule:
  enabled: false
  namespace: ""
  # Whatever your Prometheus selects by.
  labels: {}
  # Added to every alert, as for routing.
  alertLabels: {}
  # Added to every alert. Its own summary, description and runbook_url stay.
  alertAnnotations: {}
  # Where the docs folder can be browsed. With it, each alert links to its page in runbook_url.
  docsUrl: ""
  # To leave an alert out, add `enabled: false` to its entry.
  error: {for: 2m, severity: critical}
  warning: {for: 1h, severity: warning}
  scheduling: {for: 30m, severity: info}
  disruption: {for: 1h, severity: info}
  sourceUnreadable: {for: 20m, severity: warning}
  notReady: {for: 20m, severity: warning}
  # Keep afterSeconds at three times the longest spec.interval or more.
  stale: {afterSeconds: 900, for: 5m, severity: warning}
  absent: {for: 10m, severity: warning}

grafanaDashboard:
  # A ConfigMap for Grafana's dashboard sidecar.
  enabled: false
  namespace: ""
  labels:
    grafana_dashboard: "1"
  annotations: {}

instance:
  # Also creates the KarpenterHealth `default`. Helm 4's --wait and Flux then fail this release
  # whenever Karpenter is broken, so prefer to apply it separately.
  create: false
  spec: {}
