apiVersion: karpenterhealth.io/v1alpha1
kind: KarpenterHealth
metadata: {name: default, generation: 2}
spec: {}
status:
  observedGeneration: 1
  conditions:
    - {type: ControllerReady, status: "True", reason: Healthy, message: ""}
    - {type: Ready, status: "True", reason: Healthy, message: Nothing is wrong.}
