# The install, its version, the cluster and the region are discovered.
apiVersion: karpenterhealth.io/v1alpha1
kind: KarpenterHealth
metadata:
  name: default
spec: {}
