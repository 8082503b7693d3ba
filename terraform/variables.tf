variable "cluster_name" {
  description = "The EKS cluster that the operator runs in. It must be in the provider's region."
  type        = string
}

variable "identity" {
  description = "PodIdentity or IRSA. Fargate needs IRSA, and IRSA needs the cluster's OIDC provider to exist."
  type        = string
  default     = "PodIdentity"

  validation {
    condition     = contains(["PodIdentity", "IRSA"], var.identity)
    error_message = "The identity must be PodIdentity or IRSA."
  }
}

variable "namespace" {
  description = "The namespace of the operator's Helm release."
  type        = string
  default     = "karpenter-health"
}

variable "service_account" {
  description = "The chart's serviceAccount.name."
  type        = string
  default     = "karpenter-health"
}

variable "role_name" {
  description = "The role's name. The default is made from the cluster's name and region, since roles are global."
  type        = string
  default     = null
}

variable "permissions_boundary" {
  description = "The ARN of a policy that bounds the role."
  type        = string
  default     = null
}

variable "tags" {
  description = "Tags for the role and the association."
  type        = map(string)
  default     = {}
}
