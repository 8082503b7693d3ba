apiVersion: karpenterhealth.io/v1alpha1
kind: KarpenterHealth
metadata: {name: default, generation: 2}
spec: {suspend: true}
status:
  observedGeneration: 2
  conditions:
    - {type: ControllerReady, status: "True", reason: Healthy, message: ""}
    - {type: Ready, status: "Unknown", reason: Suspended, message: Checks are suspended.}
