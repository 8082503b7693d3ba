apiVersion: karpenterhealth.io/v1alpha1
kind: KarpenterHealth
metadata: {name: default, generation: 1}
spec: {}
status:
  observedGeneration: -1
