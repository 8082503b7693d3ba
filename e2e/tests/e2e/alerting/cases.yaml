# Cases for `promtool test rules`. Series have one sample a minute.
rule_files: [rules.yaml]
evaluation_interval: 1m

tests:
  - name: a healthy cluster, an ignored Error and a one-minute blip are quiet
    interval: 1m
    input_series:
      - {series: 'karpenter_health_condition{name="default",type="Ready",status="True"}', values: 1x90}
      - {series: 'karpenter_health_source_up{source="iam"}', values: 1x30 0 1x58}
      - {series: 'karpenter_health_last_check_timestamp_seconds{name="default"}', values: 0+60x90}
      - {series: 'karpenter_health_finding{reason="CrdMissing",severity="Error",ignored="true"}', values: 1x90}
      - {series: 'karpenter_health_finding{reason="Undetermined",severity="Error",ignored="false"}', values: _x9 1 stale}
    promql_expr_test:
      - {expr: 'count_over_time(ALERTS{alertstate="firing"}[90m])', eval_time: 90m, exp_samples: []}

  - name: one fault is one unbroken page, through firmer proof, a new leader and lost sources
    interval: 1m
    input_series:
      - {series: 'karpenter_health_condition{cluster="a",name="default",type="Ready",status="False"}', values: 1x60}
      - {series: 'karpenter_health_source_up{cluster="a",source="sts"}', values: 0x40 1x19}
      - series: karpenter_health_finding{cluster="a",pod="old",reason="VpcEndpointMissing",severity="Error",confidence="Likely",ignored="false"}
        values: 1x9 stale
      - series: karpenter_health_finding{cluster="a",pod="new",reason="VpcEndpointMissing",severity="Error",confidence="Confirmed",ignored="false"}
        values: _x12 2x28 stale
      - {series: 'karpenter_health_finding_info{cluster="a",reason="VpcEndpointMissing",subject="VpcEndpoint/sts"}', values: 1x40}
      - {series: 'karpenter_health_finding_info{cluster="a",reason="VpcEndpointMissing",subject="VpcEndpoint/ec2",pools="default,gpu"}', values: 1x40}
      - {series: 'karpenter_health_finding_info{cluster="b",reason="VpcEndpointMissing",subject="VpcEndpoint/ssm"}', values: 1x40}
    alert_rule_test:
      - {alertname: KarpenterBroken, eval_time: 1m, exp_alerts: []}
      - alertname: KarpenterBroken
        eval_time: 11m
        exp_alerts:
          - exp_labels: {cluster: a, reason: VpcEndpointMissing, severity: critical}
            exp_annotations:
              summary: "Karpenter is broken in a: VpcEndpointMissing"
              description: >-
                At fault: VpcEndpoint/ec2, for NodePool default,gpu. At fault: VpcEndpoint/sts.
                `karpenter-health status` prints the proof and the fix.
              runbook_url: https://docs.test/reasons.md#vpcendpointmissing
      - {alertname: KarpenterBroken, eval_time: 47m, exp_alerts: []}
    promql_expr_test:
      - expr: sum by (alertname) (count_over_time(ALERTS{alertstate="firing"}[1h]))
        eval_time: 40m
        exp_samples: [{labels: '{alertname="KarpenterBroken"}', value: 39}]

  - name: a workload's trouble and a held node each give one alert that does not page
    interval: 1m
    input_series:
      - {series: 'karpenter_health_condition{name="default",type="Ready",status="True"}', values: 1x90}
      - {series: 'karpenter_health_finding{reason="PodIgnored",severity="Warning",ignored="false"}', values: 1x90}
      - {series: 'karpenter_health_finding{reason="DriftBlocked",severity="Warning",ignored="false"}', values: 1x90}
    promql_expr_test:
      - expr: count by (alertname, severity) (ALERTS{alertstate="firing"})
        eval_time: 80m
        exp_samples:
          - {labels: '{alertname="KarpenterPodsUnschedulable",severity="info"}', value: 1}
          - {labels: '{alertname="KarpenterNodesHeld",severity="info"}', value: 1}

  - name: two causes, or two clusters, are separate pages
    interval: 1m
    input_series:
      - {series: 'karpenter_health_finding{cluster="a",reason="CrdMissing",severity="Error",ignored="false"}', values: 1x5}
      - {series: 'karpenter_health_finding{cluster="a",reason="PassRoleDenied",severity="Error",ignored="false"}', values: 1x5}
      - {series: 'karpenter_health_finding{cluster="b",reason="CrdMissing",severity="Error",ignored="false"}', values: 1x5}
    promql_expr_test:
      - {expr: 'count(ALERTS{alertstate="firing"})', eval_time: 5m, exp_samples: [{labels: "{}", value: 3}]}

  - name: a Warning alerts once it has lasted, unless its reason is already paging
    interval: 1m
    input_series:
      - {series: 'karpenter_health_finding{reason="PricingUnavailable",severity="Warning",ignored="false"}', values: 1x70}
      - {series: 'karpenter_health_finding{reason="CrdVersionSkew",severity="Warning",ignored="false"}', values: 1x70}
      - {series: 'karpenter_health_finding{reason="CrdVersionSkew",severity="Error",ignored="false"}', values: 1x70}
    alert_rule_test:
      - {alertname: KarpenterDegraded, eval_time: 59m, exp_alerts: []}
      - alertname: KarpenterDegraded
        eval_time: 61m
        exp_alerts:
          - exp_labels: {reason: PricingUnavailable, severity: warning}
            exp_annotations:
              summary: "Karpenter is degraded: PricingUnavailable"
              description: >-
                `karpenter-health status` prints the proof and the fix.
              runbook_url: https://docs.test/reasons.md#pricingunavailable

  - name: lost credentials are one alert, not one for each source
    interval: 1m
    input_series:
      - {series: 'karpenter_health_source_up{source="iam"}', values: 0x30}
      - {series: 'karpenter_health_source_up{source="ec2"}', values: 0x30}
      - {series: 'karpenter_health_source_up{source="logs"}', values: 1x30}
    alert_rule_test:
      - {alertname: KarpenterHealthSourceUnreadable, eval_time: 19m, exp_alerts: []}
      - alertname: KarpenterHealthSourceUnreadable
        eval_time: 21m
        exp_alerts:
          - exp_labels: {reason: SourceUnavailable, severity: warning}
            exp_annotations:
              summary: karpenter-health cannot read 2 of its sources
              description: >-
                Faults there go unnoticed. `kubectl get karpenterhealth -o yaml` says under `unchecked`
                which reads failed, and what to grant or skip.
              runbook_url: https://docs.test/alerting.md#karpenterhealthsourceunreadable

  - name: an object that is not Ready alerts, unless it is suspended or another alert says why
    interval: 1m
    input_series:
      - {series: 'karpenter_health_condition{cluster="stalled",name="default",type="Ready",status="True"}', values: 0x30}
      - {series: 'karpenter_health_suspended{cluster="stalled",name="default"}', values: 0x30}
      - {series: 'karpenter_health_suspended{cluster="stalled",name="second"}', values: 1x30}
      - {series: 'karpenter_health_condition{cluster="paused",name="default",type="Ready",status="True"}', values: 0x30}
      - {series: 'karpenter_health_suspended{cluster="paused",name="default"}', values: 1x30}
      - {series: 'karpenter_health_condition{cluster="broken",name="default",type="Ready",status="True"}', values: 0x30}
      - {series: 'karpenter_health_finding{cluster="broken",name="default",severity="Error",ignored="false"}', values: 1x30}
      - {series: 'karpenter_health_condition{cluster="blind",name="default",type="Ready",status="True"}', values: 0x30}
      - {series: 'karpenter_health_source_up{cluster="blind",source="ec2"}', values: 0x30}
    alert_rule_test:
      - {alertname: KarpenterHealthNotReady, eval_time: 19m, exp_alerts: []}
      - alertname: KarpenterHealthNotReady
        eval_time: 21m
        exp_alerts:
          - exp_labels: {cluster: stalled, reason: NotReady, severity: warning}
            exp_annotations:
              summary: karpenter-health cannot say that Karpenter works in stalled
              description: Flux waits meanwhile. `kubectl get karpenterhealth` has the reason.
              runbook_url: https://docs.test/alerting.md#karpenterhealthnotready

  - name: checks that stop go stale, even beside an object that is still checked
    interval: 1m
    input_series:
      - {series: 'karpenter_health_last_check_timestamp_seconds{name="default"}', values: 0x30}
      - {series: 'karpenter_health_last_check_timestamp_seconds{name="second"}', values: 0+60x30}
    alert_rule_test:
      - {alertname: KarpenterHealthStale, eval_time: 20m, exp_alerts: []}
      - alertname: KarpenterHealthStale
        eval_time: 22m
        exp_alerts:
          - exp_labels: {reason: ChecksStale, severity: warning}
            exp_annotations:
              summary: karpenter-health has finished no check for 22m 0s
              description: Its verdict is old, and Flux still trusts it. See the operator's log.
              runbook_url: https://docs.test/alerting.md#karpenterhealthstale

  - name: an operator that never reported is absent
    interval: 1m
    alert_rule_test:
      - alertname: KarpenterHealthAbsent
        eval_time: 11m
        exp_alerts:
          - exp_labels: {reason: OperatorAbsent, severity: warning}
            exp_annotations:
              summary: karpenter-health reports nothing
              description: >-
                The operator is down or not scraped, or no KarpenterHealth exists.
                `karpenter-health diagnose` checks Karpenter without it.
              runbook_url: https://docs.test/alerting.md#karpenterhealthabsent

  - name: each cluster that falls silent is missed once
    interval: 1m
    input_series:
      - {series: 'karpenter_health_condition{cluster="a",type="Ready",status="True"}', values: 1x5 stale}
      - {series: 'karpenter_health_condition{cluster="b",type="Ready",status="True"}', values: 1x20 stale}
    promql_expr_test:
      - expr: count by (cluster) (ALERTS{alertstate="firing"})
        eval_time: 18m
        exp_samples: [{labels: '{cluster="a"}', value: 1}]
      - expr: count by (cluster) (ALERTS{alertstate="firing"})
        eval_time: 40m
        exp_samples: [{labels: '{cluster="a"}', value: 1}, {labels: '{cluster="b"}', value: 1}]
