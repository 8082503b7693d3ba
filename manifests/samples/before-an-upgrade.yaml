# UpgradeReady says what this cluster lacks for the next version. Ready is unaffected.
apiVersion: karpenterhealth.io/v1alpha1
kind: KarpenterHealth
metadata:
  name: default
spec:
  upgradeTo: "1.14"
