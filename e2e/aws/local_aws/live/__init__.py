"""What a running Karpenter needs of AWS beyond moto: host names, credentials, IAM's refusals and launches."""
