apiVersion: karpenterhealth.io/v1alpha1
kind: KarpenterHealth
metadata: {name: default, generation: 2}
spec: {controller: {expectVersion: 1.14.1}}
status:
  observedGeneration: 2
  conditions:
    - {type: ControllerReady, status: "True", reason: Healthy, message: ""}
    - {type: Ready, status: "Unknown", reason: AwaitingRollout, message: 1.14.1 is not running yet.}
