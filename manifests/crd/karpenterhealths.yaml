# Generated from crates/api by `make generate`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: karpenterhealths.karpenterhealth.io
spec:
  group: karpenterhealth.io
  names:
    kind: KarpenterHealth
    plural: karpenterhealths
    shortNames:
    - kh
    singular: karpenterhealth
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Message
      type: string
    - jsonPath: .status.lastCheckTime
      name: Checked
      type: date
    - jsonPath: .status.karpenter.version
      name: Karpenter
      priority: 1
      type: string
    - jsonPath: .status.karpenter.identity
      name: Identity
      priority: 1
      type: string
    - jsonPath: .status.advice
      name: Fix
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: >-
          KarpenterHealth names the root cause, its proof and its fix when this cluster's
          Karpenter is broken.
        properties:
          spec:
            default: {}
            description: "What to check. Every field is optional: the install, its version, the cluster and the region are discovered."
            properties:
              clusterName:
                description: >-
                  The EKS cluster's name. The default is the one that Karpenter is configured
                  with.
                maxLength: 100
                nullable: true
                pattern: ^[0-9A-Za-z][A-Za-z0-9_-]*$
                type: string
              controller:
                description: Which Karpenter to check, and which version to wait for.
                nullable: true
                properties:
                  expectVersion:
                    description: |-
                      Ready stays Unknown until this version runs. Change it in the same commit as the Karpenter
                      release, so that Flux waits for a verdict on the new version.
                    maxLength: 64
                    nullable: true
                    pattern: ^v?[0-9]+\.[0-9]+(\.[0-9]+)?([-+].*)?$
                    type: string
                  name:
                    description: The name of Karpenter's Deployment. Needed only when there is more than one.
                    maxLength: 253
                    nullable: true
                    pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                    type: string
                  namespace:
                    description: >-
                      The namespace of Karpenter's Deployment. Needed only when there is more than
                      one.
                    maxLength: 63
                    nullable: true
                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                    type: string
                type: object
              ignore:
                description: >-
                  Findings to accept. They are still listed, as ignored, but neither they nor
                  their symptoms count.
                items:
                  description: A finding to accept.
                  properties:
                    note:
                      description: Why it is accepted, for whoever reads this next.
                      maxLength: 1024
                      nullable: true
                      type: string
                    reason:
                      description: The finding's reason, such as PricingUnavailable.
                      maxLength: 128
                      pattern: ^[A-Za-z][A-Za-z0-9]*$
                      type: string
                    subject:
                      description: Narrows it to one subject, such as VpcEndpoint/sqs.
                      maxLength: 512
                      nullable: true
                      type: string
                    until:
                      description: >-
                        When the finding counts again, such as 2027-01-31T00:00:00Z. The default is
                        never.
                      format: date-time
                      nullable: true
                      type: string
                  required:
                  - reason
                  type: object
                maxItems: 100
                type: array
              interval:
                description: |-
                  Time between full re-reads of AWS, from 1s to 24h. The default is 5m. AWS is never re-read
                  more often than every 30s, and changes in Kubernetes or the log are noticed at once.
                maxLength: 32
                nullable: true
                pattern: ^([0-9]+(\.[0-9]+)?(ms|s|m|h))+$
                type: string
              nodePools:
                description: >-
                  Judges only these NodePools, with all that they depend on. The default is every
                  pool.
                items:
                  maxLength: 253
                  type: string
                maxItems: 100
                type: array
              region:
                description: >-
                  The cluster's AWS region. The default comes from its nodes, then from the AWS
                  settings.
                maxLength: 32
                nullable: true
                pattern: ^[a-z]+(-[a-z]+)+-[0-9]+$
                type: string
              skipSources:
                description: |-
                  Sources known to be out of reach, as IAM often is from a private cluster. They are never called.
                  Any of logs, eks, iam, ec2, sts, sqs, ssm and eventbridge.
                items:
                  maxLength: 32
                  type: string
                maxItems: 32
                type: array
              suspend:
                description: Stops checking. Every condition becomes Unknown, with the reason Suspended.
                type: boolean
              upgradeKubernetesTo:
                description: >-
                  The same for this Kubernetes version, such as "1.35". With either,
                  status.upgradeSteps has the steps.
                maxLength: 64
                nullable: true
                pattern: ^v?[0-9]+\.[0-9]+(\.[0-9]+)?([-+].*)?$
                type: string
              upgradeTo:
                description: >-
                  Also reports what would break on this Karpenter version, such as "1.14", in the
                  UpgradeReady condition.
                maxLength: 64
                nullable: true
                pattern: ^v?[0-9]+\.[0-9]+(\.[0-9]+)?([-+].*)?$
                type: string
            type: object
            x-kubernetes-validations:
            - message: the kubernetes source cannot be skipped
              rule: "!has(self.skipSources) || !('kubernetes' in self.skipSources)"
            - message: interval must be from 1s to 24h
              rule: "!has(self.interval) || (duration(self.interval) >= duration('1s') && duration(self.interval) <= duration('24h'))"
          status:
            default:
              observedGeneration: -1
            description: The verdict of the last check.
            nullable: true
            properties:
              advice:
                description: >-
                  The fix of the first finding that counts. It is repeated under this name so
                  that kubectl describe shows it first.
                nullable: true
                type: string
              conditions:
                description: |-
                  Ready, and one condition for each area: Controller, CRDs, Identity, Permissions, Network, Nodes,
                  Provisioning and Interruption. UpgradeReady is present with spec.upgradeTo or spec.upgradeKubernetesTo.
                items:
                  description: >-
                    Condition contains details for one aspect of the current state of this API
                    Resource.
                  properties:
                    lastTransitionTime:
                      description: >-
                        lastTransitionTime is the last time the condition transitioned from one status
                        to another. This should be when the underlying condition changed.  If that is not
                        known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: >-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      type: string
                    observedGeneration:
                      description: >-
                        observedGeneration represents the .metadata.generation that the condition was
                        set based upon. For instance, if .metadata.generation is currently 12, but the
                        .status.conditions[x].observedGeneration is 9, the condition is out of date with
                        respect to the current state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: >-
                        reason contains a programmatic identifier indicating the reason for the
                        condition's last transition. Producers of specific condition types may define expected
                        values and meanings for this field, and whether the values are considered a
                        guaranteed API. The value should be a CamelCase string. This field may not be empty.
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              findings:
                description: "Root causes: errors first, and the one to fix first on top. At most 50."
                items:
                  description: One root cause, with its proof and its fix.
                  properties:
                    changed:
                      description: >-
                        What was last modified among the things that it rests on. That need not be what
                        caused it.
                      nullable: true
                      properties:
                        by:
                          description: The field manager, for a Kubernetes object.
                          nullable: true
                          type: string
                        firstError:
                          description: When the first error was seen, if that was soon after.
                          format: date-time
                          nullable: true
                          type: string
                        message:
                          description: The same as a sentence, with how long before the first error it was.
                          type: string
                        time:
                          description: When it was modified.
                          format: date-time
                          type: string
                        what:
                          description: What was modified.
                          type: string
                      required:
                      - message
                      - time
                      - what
                      type: object
                    confidence:
                      description: "Confirmed: proven from state. Likely: inferred, as from a log line alone."
                      enum:
                      - Confirmed
                      - Likely
                      type: string
                    count:
                      description: How many pods or nodes it is about, for a finding that stands for several.
                      format: int32
                      nullable: true
                      type: integer
                    evidence:
                      default: []
                      description: The proof. At most 10 pieces.
                      items:
                        description: One observation.
                        properties:
                          detail:
                            description: What was seen there.
                            type: string
                          rulesOut:
                            description: It lists causes that were looked for and not found.
                            type: boolean
                          source:
                            description: "Where it was read: kubernetes, logs, eks, iam, ec2, sts, sqs, ssm or eventbridge."
                            type: string
                        required:
                        - detail
                        - source
                        type: object
                      type: array
                    explains:
                      description: The symptoms that follow from this cause and need no fix of their own.
                      items:
                        type: string
                      type: array
                    fix:
                      description: What to change. Lines indented by two spaces are commands or documents to paste.
                      type: string
                    help:
                      default: ""
                      description: The command that prints this reason's page.
                      type: string
                    ignored:
                      description: It matches spec.ignore, and does not count.
                      type: boolean
                    message:
                      description: What is wrong.
                      type: string
                    namespaces:
                      description: The namespaces of those pods, the one with the most first. At most 10.
                      items:
                        type: string
                      type: array
                    occurrences:
                      description: How often the log shows it. Only `diagnose --logs` gives this.
                      nullable: true
                      properties:
                        count:
                          description: The number of lines.
                          format: int64
                          type: integer
                        first:
                          description: The time of the first that states one.
                          format: date-time
                          nullable: true
                          type: string
                        last:
                          description: The time of the last that states one.
                          format: date-time
                          nullable: true
                          type: string
                      required:
                      - count
                      type: object
                    omittedEvidence:
                      description: How many more pieces of evidence there are than are listed.
                      format: int32
                      nullable: true
                      type: integer
                    pools:
                      description: The NodePools that it keeps from giving nodes, or hampers. At most 20.
                      items:
                        type: string
                      type: array
                    reason:
                      description: The kind of cause, such as VpcEndpointMissing.
                      type: string
                    severity:
                      description: |-
                        Error: Karpenter cannot do its job now, or at its next launch or restart. Warning: it works, but
                        is degraded or fragile.
                      enum:
                      - Error
                      - Warning
                      type: string
                    since:
                      description: When this finding first appeared.
                      format: date-time
                      type: string
                    stale:
                      description: "The last check did not see it, but could not clear it: a source was unreadable, or it keeps coming back."
                      type: boolean
                    steps:
                      description: "The same fix as data: each step has a type, which is say, caution, paste, run, aws or kubernetes."
                      items:
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      type: array
                    subject:
                      description: The thing at fault, as Kind/name or Kind/namespace/name.
                      type: string
                    targetVersion:
                      description: "Set when this would break after an upgrade, rather than today: spec.upgradeTo, or \"Kubernetes\" and that version."
                      nullable: true
                      type: string
                    waitingPods:
                      description: How many pods wait because of it.
                      format: int32
                      nullable: true
                      type: integer
                  required:
                  - confidence
                  - fix
                  - message
                  - reason
                  - severity
                  - since
                  - subject
                  type: object
                type: array
              karpenter:
                description: The Karpenter that was found.
                nullable: true
                properties:
                  account:
                    description: The id of the cluster's AWS account.
                    nullable: true
                    type: string
                  clusterName:
                    description: The name of the EKS cluster.
                    nullable: true
                    type: string
                  identity:
                    description: "Where the running pod gets AWS credentials: PodIdentity, IRSA, NodeRole, StaticKeys or Other."
                    nullable: true
                    type: string
                  knownUpTo:
                    description: "Set when the version is newer than this operator knows: the release by which it was judged."
                    nullable: true
                    type: string
                  name:
                    default: ""
                    description: The name of its Deployment.
                    type: string
                  namespace:
                    default: ""
                    description: The namespace of its Deployment.
                    type: string
                  region:
                    description: The cluster's region.
                    nullable: true
                    type: string
                  roleArn:
                    description: The IAM role that the running pod acts as.
                    nullable: true
                    type: string
                  serviceAccount:
                    default: ""
                    description: The ServiceAccount that its pods run as.
                    type: string
                  version:
                    description: The running version.
                    nullable: true
                    type: string
                type: object
              lastCheckTime:
                description: >-
                  When the last recorded check ended. With nothing else to say, it is written
                  once an interval.
                format: date-time
                nullable: true
                type: string
              lastHandledReconcileAt:
                description: >-
                  The last value of the reconcile.fluxcd.io/requestedAt annotation that was acted
                  on.
                nullable: true
                type: string
              observedGeneration:
                description: >-
                  The generation that this verdict is for. It is -1 until the first one, so that
                  Flux waits.
                format: int64
                nullable: true
                type: integer
              omittedFindings:
                description: How many more findings there are than are listed.
                format: int32
                nullable: true
                type: integer
              omittedPools:
                description: How many more pools there are than are listed.
                format: int32
                nullable: true
                type: integer
              operator:
                description: Who made the AWS reads.
                nullable: true
                properties:
                  callerArn:
                    default: ""
                    description: The AWS identity that the reads were made as.
                    type: string
                  warning:
                    description: Set when that identity is the node's role instead of one of the operator's own.
                    nullable: true
                    type: string
                type: object
              pools:
                description: >-
                  A verdict for each NodePool that is judged, those that cannot launch first. At
                  most 50.
                items:
                  description: The verdict on one NodePool.
                  properties:
                    canLaunch:
                      description: Whether it can give a working node. It is left out while that is not known.
                      nullable: true
                      type: boolean
                    name:
                      default: ""
                      description: The NodePool's name.
                      type: string
                    nodes:
                      description: How many NodeClaims it has.
                      format: int32
                      nullable: true
                      type: integer
                    reason:
                      description: That of the first finding which bears on it.
                      nullable: true
                      type: string
                    waitingPods:
                      description: How many pods wait that it could take.
                      format: int32
                      nullable: true
                      type: integer
                  type: object
                type: array
              resolved:
                description: The last 20 findings that cleared, the latest first.
                items:
                  description: A finding that has cleared.
                  properties:
                    message:
                      description: What it last said.
                      type: string
                    pools:
                      description: Some of the NodePools that it reached.
                      items:
                        type: string
                      type: array
                    proof:
                      description: Its first piece of evidence.
                      nullable: true
                      type: string
                    reason:
                      description: Its reason.
                      type: string
                    resolvedAt:
                      description: When it was seen to be gone.
                      format: date-time
                      type: string
                    severity:
                      description: Error or Warning.
                      enum:
                      - Error
                      - Warning
                      type: string
                    since:
                      description: When it was first found.
                      format: date-time
                      type: string
                    subject:
                      description: What it was about.
                      type: string
                  required:
                  - message
                  - reason
                  - resolvedAt
                  - severity
                  - since
                  - subject
                  type: object
                type: array
              unchecked:
                description: >-
                  What could not be read, and what to do about it. Nothing is concluded from
                  these reads.
                items:
                  description: A read that failed or was skipped.
                  properties:
                    message:
                      description: Why, and what to do about it.
                      type: string
                    source:
                      description: The source that was not read.
                      type: string
                  required:
                  - message
                  - source
                  type: object
                type: array
              upgradeSteps:
                description: The steps to spec.upgradeTo and spec.upgradeKubernetesTo, in their order.
                items:
                  description: One step of an upgrade.
                  properties:
                    fix:
                      default: ""
                      description: How to do it. Lines indented by two spaces are commands to paste.
                      type: string
                    pace:
                      description: For the pools whose nodes it replaces, what sets the pace or holds them.
                      items:
                        type: string
                      type: array
                    replacedNodes:
                      description: How many nodes it replaces. It is left out where that is not known.
                      format: int32
                      nullable: true
                      type: integer
                    steps:
                      default: []
                      description: The same as data, in the form of a finding's steps.
                      items:
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      type: array
                    title:
                      default: ""
                      description: What to do.
                      type: string
                  type: object
                type: array
            type: object
        title: KarpenterHealth
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: karpenterhistories.karpenterhealth.io
spec:
  group: karpenterhealth.io
  names:
    kind: KarpenterHistory
    plural: karpenterhistories
    singular: karpenterhistory
  scope: Cluster
  versions:
  - name: v1alpha1
    schema:
      openAPIV3Schema:
        description: >-
          KarpenterHistory holds part of the record of how Karpenter's nodes ended.
          `karpenter-health history` reads it.
        properties:
          spec:
            description: >-
              One page of the operator's record. Only the operator writes it, and
              `karpenter-health history` reads it.
            properties:
              content:
                default: ""
                description: >-
                  JSON text. It is not part of the schema, so that a CRD which was not upgraded
                  drops nothing of it.
                type: string
              digest:
                default: ""
                description: The SHA-256 of the content, by which an edit is told.
                type: string
              format:
                default: 0
                description: The version of the content's format.
                format: int32
                type: integer
            type: object
        required:
        - spec
        title: KarpenterHistory
        type: object
    served: true
    storage: true
