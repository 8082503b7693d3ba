# Generated from charts/karpenter-health by `make manifests`. Do not edit.
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: karpenter-health
  namespace: "karpenter-health"
  labels:
    app.kubernetes.io/name: karpenter-health
    app.kubernetes.io/version: 0.2.0
spec:
  namespaceSelector:
    matchNames: ["karpenter-health"]
  selector:
    matchLabels:
      app.kubernetes.io/name: karpenter-health
  endpoints:
    - port: metrics
      # Keeps the namespace of waiting pods from being replaced by the operator's own.
      honorLabels: true
      interval: 30s
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: karpenter-health
  namespace: "karpenter-health"
  labels:
    app.kubernetes.io/name: karpenter-health
    app.kubernetes.io/version: 0.2.0
spec:
  groups:
    - name: karpenter-health
      rules:
        # Keyed by cluster and reason alone: a new leader, a second object or firmer proof is the same page.
        - alert: KarpenterBroken
          expr: max by (cluster, reason) (karpenter_health_finding{severity="Error",ignored="false"}) > 0
          # Outlasts a restart or a change of leader, when nobody exports the finding.
          keep_firing_for: 5m
          for: 2m
          labels:
            severity: critical
          annotations:
            summary: "Karpenter is broken{{ with $labels.cluster }} in {{ . }}{{ end }}: {{ $labels.reason }}"
            description: >-
              {{ range printf "topk(5, max by (subject, pools) (karpenter_health_finding_info{reason=%q,cluster=%q}))" $labels.reason $labels.cluster | query | sortByLabel "subject" }}At fault: {{ .Labels.subject }}{{ with .Labels.pools }}, for NodePool {{ . }}{{ end }}. {{ end }}`karpenter-health status` prints the proof and the fix.

        - alert: KarpenterDegraded
          expr: |-
            max by (cluster, reason) (karpenter_health_finding{severity="Warning",ignored="false",reason!~"PodMatchesNoNodePool|PodFitsNoInstanceType|PodIgnored|VolumeZoneUnavailable|TopologyUnsatisfiable|PodRefused|NodeRefusedByScheduler|DaemonSetPodHasNoRoom|DriftBlocked|NodeTerminationStuck|DisruptionBudgetExhausted|DisruptionBudgetInvalid|DisruptionBudgetIneffective|NodeClaimOrphaned|NodeChurn"}) > 0
            unless on (cluster, reason) karpenter_health_finding{severity="Error",ignored="false"} > 0
          keep_firing_for: 5m
          for: 1h
          labels:
            severity: warning
          annotations:
            summary: "Karpenter is degraded{{ with $labels.cluster }} in {{ . }}{{ end }}: {{ $labels.reason }}"
            description: >-
              {{ range printf "topk(5, max by (subject, pools) (karpenter_health_finding_info{reason=%q,cluster=%q}))" $labels.reason $labels.cluster | query | sortByLabel "subject" }}At fault: {{ .Labels.subject }}{{ with .Labels.pools }}, for NodePool {{ . }}{{ end }}. {{ end }}`karpenter-health status` prints the proof and the fix.

        # These two are about one workload or one pool, and are meant for a ticket or a chat rather than a pager.
        - alert: KarpenterPodsUnschedulable
          expr: max by (cluster, reason) (karpenter_health_finding{ignored="false",reason=~"PodMatchesNoNodePool|PodFitsNoInstanceType|PodIgnored|VolumeZoneUnavailable|TopologyUnsatisfiable|PodRefused|NodeRefusedByScheduler|DaemonSetPodHasNoRoom"}) > 0
          keep_firing_for: 5m
          for: 30m
          labels:
            severity: info
          annotations:
            summary: "Pods fit no NodePool{{ with $labels.cluster }} in {{ . }}{{ end }}: {{ $labels.reason }}"
            description: >-
              {{ range printf "topk(5, max by (subject, pools) (karpenter_health_finding_info{reason=%q,cluster=%q}))" $labels.reason $labels.cluster | query | sortByLabel "subject" }}At fault: {{ .Labels.subject }}{{ with .Labels.pools }}, for NodePool {{ . }}{{ end }}. {{ end }}`karpenter-health status` prints the proof and the fix.
        - alert: KarpenterNodesHeld
          expr: max by (cluster, reason) (karpenter_health_finding{ignored="false",reason=~"DriftBlocked|NodeTerminationStuck|DisruptionBudgetExhausted|DisruptionBudgetInvalid|DisruptionBudgetIneffective|NodeClaimOrphaned|NodeChurn"}) > 0
          keep_firing_for: 5m
          for: 1h
          labels:
            severity: info
          annotations:
            summary: "Nodes do not leave as they should{{ with $labels.cluster }} in {{ . }}{{ end }}: {{ $labels.reason }}"
            description: >-
              {{ range printf "topk(5, max by (subject, pools) (karpenter_health_finding_info{reason=%q,cluster=%q}))" $labels.reason $labels.cluster | query | sortByLabel "subject" }}At fault: {{ .Labels.subject }}{{ with .Labels.pools }}, for NodePool {{ . }}{{ end }}. {{ end }}`karpenter-health status` prints the proof and the fix.

        # One alert for all sources, as missing credentials take them all. Quiet during an Error, which
        # often cuts the operator off too.
        - alert: KarpenterHealthSourceUnreadable
          expr: |-
            count by (cluster) (max by (cluster, source) (karpenter_health_source_up) == 0)
            unless on (cluster) karpenter_health_finding{severity="Error",ignored="false"} > 0
          keep_firing_for: 5m
          for: 20m
          labels:
            reason: SourceUnavailable
            severity: warning
          annotations:
            summary: "karpenter-health cannot read {{ $value }} of its sources{{ with $labels.cluster }} in {{ . }}{{ end }}"
            description: >-
              Faults there go unnoticed. `kubectl get karpenterhealth -o yaml` says under `unchecked`
              which reads failed, and what to grant or skip.

        # Every other way of not being Ready, such as a spec that cannot be checked or a rollout that never ends.
        - alert: KarpenterHealthNotReady
          expr: |-
            group by (cluster) (
              karpenter_health_condition{type="Ready",status="True"} == 0
              unless on (cluster, name) karpenter_health_suspended == 1
              unless on (cluster, name) karpenter_health_finding{severity="Error",ignored="false"} > 0
            )
            unless on (cluster) karpenter_health_source_up == 0
          keep_firing_for: 5m
          for: 20m
          labels:
            reason: NotReady
            severity: warning
          annotations:
            summary: "karpenter-health cannot say that Karpenter works{{ with $labels.cluster }} in {{ . }}{{ end }}"
            description: Flux waits meanwhile. `kubectl get karpenterhealth` has the reason.

        - alert: KarpenterHealthStale
          expr: |-
            time() - min by (cluster) (max by (cluster, name) (karpenter_health_last_check_timestamp_seconds))
            > 900
          for: 5m
          labels:
            reason: ChecksStale
            severity: warning
          annotations:
            summary: "karpenter-health has finished no check{{ with $labels.cluster }} in {{ . }}{{ end }} for {{ $value | humanizeDuration }}"
            description: Its verdict is old, and Flux still trusts it. See the operator's log.

        # absent() alone would miss one cluster falling silent among many.
        - alert: KarpenterHealthAbsent
          expr: |-
            (
              group by (cluster) (last_over_time(karpenter_health_condition{type="Ready"}[1d]))
              unless group by (cluster) (karpenter_health_condition)
            )
            or on () absent(karpenter_health_condition)
          for: 10m
          labels:
            reason: OperatorAbsent
            severity: warning
          annotations:
            summary: "karpenter-health reports nothing{{ with $labels.cluster }} in {{ . }}{{ end }}"
            description: >-
              The operator is down or not scraped, or no KarpenterHealth exists.
              `karpenter-health diagnose` checks Karpenter without it.
