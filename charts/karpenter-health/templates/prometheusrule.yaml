{{- /* What an alert takes from the values: `alert` is its own, `page` its place in the docs. */}}
{{- define "karpenter-health.alert" -}}
for: {{ .alert.for }}
labels:
  {{- merge (dict "severity" .alert.severity) (pick . "reason") (.rule.alertLabels | default dict) | toYaml | nindent 2 }}
annotations:
  {{- with omit (.rule.alertAnnotations | default dict) "summary" "description" (empty .rule.docsUrl | ternary "" "runbook_url") }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
  {{- with .rule.docsUrl }}
  runbook_url: "{{ trimSuffix "/" . }}/{{ $.page }}"
  {{- end }}
{{- end }}

{{- if .Values.prometheusRule.enabled }}
{{- $rule := .Values.prometheusRule }}
{{- $errors := `karpenter_health_finding{severity="Error",ignored="false"}` }}
{{- $ofPods := "PodMatchesNoNodePool|PodFitsNoInstanceType|PodIgnored|VolumeZoneUnavailable|TopologyUnsatisfiable|PodRefused|NodeRefusedByScheduler|DaemonSetPodHasNoRoom" }}
{{- $ofNodes := "DriftBlocked|NodeTerminationStuck|DisruptionBudgetExhausted|DisruptionBudgetInvalid|DisruptionBudgetIneffective|NodeClaimOrphaned|NodeChurn" }}
{{- $warnings := printf `karpenter_health_finding{severity="Warning",ignored="false",reason!~"%s|%s"}` $ofPods $ofNodes }}
{{- /* These are Prometheus's templates, which Helm must pass on untouched. */}}
{{- $reason := "{{ $labels.reason }}" }}
{{- $reasonPage := "reasons.md#{{ $labels.reason | toLower }}" }}
{{- /* Subjects are looked up for the text, since as labels each would be an alert of its own. */}}
{{- $subjects := `{{ range printf "topk(5, max by (subject, pools) (karpenter_health_finding_info{reason=%q,cluster=%q}))" $labels.reason $labels.cluster | query | sortByLabel "subject" }}At fault: {{ .Labels.subject }}{{ with .Labels.pools }}, for NodePool {{ . }}{{ end }}. {{ end }}` }}
{{- $inCluster := "{{ with $labels.cluster }} in {{ . }}{{ end }}" }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: karpenter-health
  namespace: {{ .Values.prometheusRule.namespace | default .Release.Namespace | quote }}
  labels:
    {{- include "karpenter-health.labelsWith" (dict "root" . "own" .Values.prometheusRule.labels) | nindent 4 }}
spec:
  groups:
    - name: karpenter-health
      rules:
        {{- if dig "enabled" true $rule.error }}
        # Keyed by cluster and reason alone: a new leader, a second object or firmer proof is the same page.
        - alert: KarpenterBroken
          expr: max by (cluster, reason) ({{ $errors }}) > 0
          # Outlasts a restart or a change of leader, when nobody exports the finding.
          keep_firing_for: 5m
          {{- include "karpenter-health.alert" (dict "rule" $rule "alert" $rule.error "page" $reasonPage) | nindent 10 }}
            summary: "Karpenter is broken{{ $inCluster }}: {{ $reason }}"
            description: >-
              {{ $subjects }}`karpenter-health status` prints the proof and the fix.
        {{- end }}
        {{- if dig "enabled" true $rule.warning }}

        - alert: KarpenterDegraded
          expr: |-
            max by (cluster, reason) ({{ $warnings }}) > 0
            unless on (cluster, reason) {{ $errors }} > 0
          keep_firing_for: 5m
          {{- include "karpenter-health.alert" (dict "rule" $rule "alert" $rule.warning "page" $reasonPage) | nindent 10 }}
            summary: "Karpenter is degraded{{ $inCluster }}: {{ $reason }}"
            description: >-
              {{ $subjects }}`karpenter-health status` prints the proof and the fix.
        {{- end }}

        # These two are about one workload or one pool, and are meant for a ticket or a chat rather than a pager.
        {{- /* The defaults are repeated here for `helm upgrade --reuse-values`, which keeps the old release's. */}}
        {{- range list (list "KarpenterPodsUnschedulable" $ofPods (mergeOverwrite (dict "for" "30m" "severity" "info") ($rule.scheduling | default dict)) "Pods fit no NodePool") (list "KarpenterNodesHeld" $ofNodes (mergeOverwrite (dict "for" "1h" "severity" "info") ($rule.disruption | default dict)) "Nodes do not leave as they should") }}
        {{- if dig "enabled" true (index . 2) }}
        - alert: {{ index . 0 }}
          expr: max by (cluster, reason) (karpenter_health_finding{ignored="false",reason=~"{{ index . 1 }}"}) > 0
          keep_firing_for: 5m
          {{- include "karpenter-health.alert" (dict "rule" $rule "alert" (index . 2) "page" $reasonPage) | nindent 10 }}
            summary: "{{ index . 3 }}{{ $inCluster }}: {{ $reason }}"
            description: >-
              {{ $subjects }}`karpenter-health status` prints the proof and the fix.
        {{- end }}
        {{- end }}
        {{- if dig "enabled" true $rule.sourceUnreadable }}

        # One alert for all sources, as missing credentials take them all. Quiet during an Error, which
        # often cuts the operator off too.
        - alert: KarpenterHealthSourceUnreadable
          expr: |-
            count by (cluster) (max by (cluster, source) (karpenter_health_source_up) == 0)
            unless on (cluster) {{ $errors }} > 0
          keep_firing_for: 5m
          {{- include "karpenter-health.alert" (dict "rule" $rule "alert" $rule.sourceUnreadable "reason" "SourceUnavailable" "page" "alerting.md#karpenterhealthsourceunreadable") | nindent 10 }}
            summary: "karpenter-health cannot read {{ "{{ $value }}" }} of its sources{{ $inCluster }}"
            description: >-
              Faults there go unnoticed. `kubectl get karpenterhealth -o yaml` says under `unchecked`
              which reads failed, and what to grant or skip.
        {{- end }}
        {{- $notReady := mergeOverwrite (dict "for" "20m" "severity" "warning") ($rule.notReady | default dict) }}
        {{- if dig "enabled" true $notReady }}

        # Every other way of not being Ready, such as a spec that cannot be checked or a rollout that never ends.
        - alert: KarpenterHealthNotReady
          expr: |-
            group by (cluster) (
              karpenter_health_condition{type="Ready",status="True"} == 0
              unless on (cluster, name) karpenter_health_suspended == 1
              unless on (cluster, name) {{ $errors }} > 0
            )
            unless on (cluster) karpenter_health_source_up == 0
          keep_firing_for: 5m
          {{- include "karpenter-health.alert" (dict "rule" $rule "alert" $notReady "reason" "NotReady" "page" "alerting.md#karpenterhealthnotready") | nindent 10 }}
            summary: "karpenter-health cannot say that Karpenter works{{ $inCluster }}"
            description: Flux waits meanwhile. `kubectl get karpenterhealth` has the reason.
        {{- end }}
        {{- if dig "enabled" true $rule.stale }}

        - alert: KarpenterHealthStale
          expr: |-
            time() - min by (cluster) (max by (cluster, name) (karpenter_health_last_check_timestamp_seconds))
            > {{ int $rule.stale.afterSeconds }}
          {{- include "karpenter-health.alert" (dict "rule" $rule "alert" $rule.stale "reason" "ChecksStale" "page" "alerting.md#karpenterhealthstale") | nindent 10 }}
            summary: "karpenter-health has finished no check{{ $inCluster }} for {{ "{{ $value | humanizeDuration }}" }}"
            description: Its verdict is old, and Flux still trusts it. See the operator's log.
        {{- end }}
        {{- if dig "enabled" true $rule.absent }}

        # absent() alone would miss one cluster falling silent among many.
        - alert: KarpenterHealthAbsent
          expr: |-
            (
              group by (cluster) (last_over_time(karpenter_health_condition{type="Ready"}[1d]))
              unless group by (cluster) (karpenter_health_condition)
            )
            or on () absent(karpenter_health_condition)
          {{- include "karpenter-health.alert" (dict "rule" $rule "alert" $rule.absent "reason" "OperatorAbsent" "page" "alerting.md#karpenterhealthabsent") | nindent 10 }}
            summary: "karpenter-health reports nothing{{ $inCluster }}"
            description: >-
              The operator is down or not scraped, or no KarpenterHealth exists.
              `karpenter-health diagnose` checks Karpenter without it.
        {{- end }}
{{- end }}
