"""An AWS account on loopback: moto, behind a layer that adds EKS, records calls and injects faults."""

ACCOUNT = "111122223333"
REGION = "us-west-2"
