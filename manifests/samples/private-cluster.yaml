# A VPC with no way out, and no endpoints for IAM or EventBridge.
apiVersion: karpenterhealth.io/v1alpha1
kind: KarpenterHealth
metadata:
  name: default
spec:
  skipSources: [iam, eventbridge]
  ignore:
    - reason: PricingUnavailable
      note: The VPC has no route to the Pricing API.
