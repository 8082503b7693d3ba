# Flux waits for this object's Ready condition.
apiVersion: karpenterhealth.io/v1alpha1
kind: KarpenterHealth
metadata:
  name: default
spec:
  controller:
    # Change it in the same commit as Karpenter's release, so that Flux waits for a verdict on the new version.
    expectVersion: 1.14.1
