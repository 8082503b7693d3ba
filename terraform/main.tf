data "aws_eks_cluster" "this" {
  name = var.cluster_name
}

locals {
  arn = split(":", data.aws_eks_cluster.this.arn)
  scope = {
    cluster   = var.cluster_name
    partition = local.arn[1]
    region    = local.arn[3]
    account   = local.arn[4]
  }

  # A role's name has at most 64 characters, and a cluster's up to 100.
  full_name = "karpenter-health-${var.cluster_name}-${local.scope.region}"
  name      = length(local.full_name) <= 64 ? local.full_name : "${substr(local.full_name, 0, 55)}-${substr(sha256(local.full_name), 0, 8)}"

  trust_in_pod_identity = jsonencode({
    Version = "2012-10-17"
    Statement = [{
      Effect    = "Allow"
      Principal = { Service = "pods.eks.amazonaws.com" }
      Action    = ["sts:AssumeRole", "sts:TagSession"]
      Condition = {
        StringEquals = {
          "aws:RequestTag/eks-cluster-arn"            = data.aws_eks_cluster.this.arn
          "aws:RequestTag/kubernetes-namespace"       = var.namespace
          "aws:RequestTag/kubernetes-service-account" = var.service_account
        }
      }
    }]
  })

  issuer = var.identity == "IRSA" ? trimprefix(data.aws_eks_cluster.this.identity[0].oidc[0].issuer, "https://") : ""
  trust_in_irsa = jsonencode({
    Version = "2012-10-17"
    Statement = [{
      Effect    = "Allow"
      Principal = { Federated = "arn:${local.scope.partition}:iam::${local.scope.account}:oidc-provider/${local.issuer}" }
      Action    = "sts:AssumeRoleWithWebIdentity"
      Condition = {
        StringEquals = {
          "${local.issuer}:aud" = "sts.amazonaws.com"
          "${local.issuer}:sub" = "system:serviceaccount:${var.namespace}:${var.service_account}"
        }
      }
    }]
  })
}

resource "aws_iam_role" "this" {
  name                 = coalesce(var.role_name, local.name)
  permissions_boundary = var.permissions_boundary
  tags                 = var.tags

  assume_role_policy = var.identity == "IRSA" ? local.trust_in_irsa : local.trust_in_pod_identity
}

resource "aws_iam_role_policy" "read" {
  name   = "read"
  role   = aws_iam_role.this.name
  policy = templatefile("${path.module}/policy.json.tftpl", local.scope)
}

resource "aws_eks_pod_identity_association" "this" {
  count = var.identity == "IRSA" ? 0 : 1

  cluster_name    = var.cluster_name
  namespace       = var.namespace
  service_account = var.service_account
  role_arn        = aws_iam_role.this.arn
  tags            = var.tags
}
