"""The writes that fixes make and moto lacks, ignores or gets wrong."""

from moto.ec2.models import ec2_backends
from moto.iam.models import SERVICE_NAME_CONVERSION, iam_backends

from . import ACCOUNT, REGION
from .protocol import Call

SERVICE_NAME_CONVERSION["spot"] = "EC2Spot"  # IAM names its role AWSServiceRoleForEC2Spot


def write(call: Call) -> bool:
    """Makes the change, and returns whether that answers the call."""
    asked, providers = call.parameters, iam_backends[ACCOUNT]["aws"].open_id_providers
    match call.name:
        case "iam:AddClientIDToOpenIDConnectProvider":
            providers[asked["OpenIDConnectProviderArn"]].client_id_list.append(asked["ClientID"])
            return True
        case "iam:RemoveClientIDFromOpenIDConnectProvider":
            providers[asked["OpenIDConnectProviderArn"]].client_id_list.remove(asked["ClientID"])
            return True
        case "ec2:ModifyVpcEndpoint" if "PrivateDnsEnabled" in asked:
            endpoint = ec2_backends[ACCOUNT][REGION].vpc_end_points[asked["VpcEndpointId"]]
            endpoint.private_dns_enabled = asked["PrivateDnsEnabled"] == "true"
    return False
