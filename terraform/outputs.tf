output "role_arn" {
  description = "The ARN of the operator's role."
  value       = aws_iam_role.this.arn
}

output "association_id" {
  description = "Refer to it in a helm_release, so that the pods are created after the association. It is null with IRSA."
  value       = one(aws_eks_pod_identity_association.this[*].association_id)
}
