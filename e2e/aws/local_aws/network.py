"""Builds the cluster's VPC and instances in moto's EC2."""

import json
from typing import Any

from moto.ec2.models import ec2_backends
from moto.moto_api._internal import mock_random

from . import ACCOUNT, REGION
from .protocol import Json

ANYWHERE = "0.0.0.0/0"


class Network:
    def __init__(self, ec2: Any, wanted: Json) -> None:
        self._ec2 = ec2
        self._wanted = wanted
        self._vpc = self._seeded("vpc").create_vpc(CidrBlock="10.0.0.0/16")["Vpc"]["VpcId"]

    def build(self) -> Json:
        self._ec2.modify_vpc_attribute(VpcId=self._vpc, EnableDnsHostnames={"Value": True})
        table = self._route_table("private")
        subnets = [self._subnet(f"10.0.{number}.0/24", zone, table) for number, zone in ((1, "a"), (2, "b"))]
        self._tag(subnets, self._wanted["subnet_tags"])
        group = self._security_group("cluster")
        members = {"IpProtocol": "-1", "UserIdGroupPairs": [{"GroupId": group}]}
        self._ec2.authorize_security_group_ingress(GroupId=group, IpPermissions=[members])
        self._tag([group], self._wanted["security_group_tags"])
        self._egress(table)
        for service, endpoint in self._wanted["endpoints"].items():
            self._endpoint(service, endpoint, table, subnets)
        image = self._seeded("image").register_image(Name="amazon-eks-node-al2023-x86_64-standard-1.34-v20260101")
        ec2_backends[ACCOUNT][REGION].amis[image["ImageId"]].architecture = "x86_64"  # RegisterImage drops it
        self._strangers()
        ids = {"vpc": self._vpc, "subnets": subnets, "security_group": group, "image": image["ImageId"]}
        profiles = self._wanted["instances"]
        return ids | {"instances": [self._instance(number, profile, ids) for number, profile in enumerate(profiles)]}

    def _strangers(self) -> None:
        """What a mistaken selector may pick: a group that the control plane does not admit, and another VPC."""
        self._security_group("unrelated")
        if self._wanted["other_vpc_is_tagged"]:
            vpc = self._seeded("other-vpc").create_vpc(CidrBlock="10.9.0.0/16")["Vpc"]["VpcId"]
            # They are larger than the cluster's, so Karpenter prefers them.
            for cidr, zone in (("10.9.0.0/22", "a"), ("10.9.4.0/22", "b")):
                made = self._seeded(cidr).create_subnet(VpcId=vpc, CidrBlock=cidr, AvailabilityZone=REGION + zone)
                self._tag([made["Subnet"]["SubnetId"]], self._wanted["subnet_tags"])

    def _seeded(self, name: str) -> Any:
        """The client, with the next id drawn from `name`, so that a thing keeps its id when rebuilt."""
        mock_random.seed(name)
        return self._ec2

    def _tag(self, resources: list[str], tags: dict[str, str]) -> None:
        if tags:
            pairs = [{"Key": key, "Value": value} for key, value in tags.items()]
            self._ec2.create_tags(Resources=resources, Tags=pairs)

    def _route_table(self, name: str) -> str:
        return str(self._seeded(name).create_route_table(VpcId=self._vpc)["RouteTable"]["RouteTableId"])

    def _subnet(self, cidr: str, zone: str, table: str) -> str:
        made = self._seeded(cidr).create_subnet(VpcId=self._vpc, CidrBlock=cidr, AvailabilityZone=REGION + zone)
        self._ec2.associate_route_table(RouteTableId=table, SubnetId=made["Subnet"]["SubnetId"])
        return str(made["Subnet"]["SubnetId"])

    def _security_group(self, name: str) -> str:
        made = self._seeded(name).create_security_group(GroupName=name, Description=name, VpcId=self._vpc)
        return str(made["GroupId"])

    def _egress(self, table: str) -> None:
        egress, ec2 = self._wanted["egress"], self._seeded("egress")
        if egress == "TransitGateway":
            transit = ec2.create_transit_gateway()["TransitGateway"]["TransitGatewayId"]
            ec2.create_route(RouteTableId=table, DestinationCidrBlock=ANYWHERE, TransitGatewayId=transit)
        elif egress in ("NatGateway", "DeletedNatGateway"):
            internet = ec2.create_internet_gateway()["InternetGateway"]["InternetGatewayId"]
            ec2.attach_internet_gateway(InternetGatewayId=internet, VpcId=self._vpc)
            public_table = self._route_table("public")
            ec2.create_route(RouteTableId=public_table, DestinationCidrBlock=ANYWHERE, GatewayId=internet)
            public_subnet = self._subnet("10.0.100.0/24", "a", public_table)
            address = ec2.allocate_address()["AllocationId"]
            nat = ec2.create_nat_gateway(SubnetId=public_subnet, AllocationId=address)["NatGateway"]["NatGatewayId"]
            ec2.create_route(RouteTableId=table, DestinationCidrBlock=ANYWHERE, NatGatewayId=nat)
            if egress == "DeletedNatGateway":
                ec2.delete_nat_gateway(NatGatewayId=nat)

    def _endpoint(self, service: str, wanted: Json, table: str, subnets: list[str]) -> None:
        if service == "s3":
            placement = {"VpcEndpointType": "Gateway", "RouteTableIds": [table], "PrivateDnsEnabled": False}
        else:
            group = self._security_group(f"{service}-endpoint")
            https = {"IpProtocol": "tcp", "FromPort": 443, "ToPort": 443, "IpRanges": [{"CidrIp": wanted["admits"]}]}
            self._ec2.authorize_security_group_ingress(GroupId=group, IpPermissions=[https])
            placement = {
                "VpcEndpointType": "Interface",
                "SubnetIds": subnets,
                "SecurityGroupIds": [group],
                "PrivateDnsEnabled": wanted["private_dns"],
            }
        self._seeded(service).create_vpc_endpoint(
            VpcId=self._vpc,
            ServiceName=f"com.amazonaws.{REGION}.{service}",
            PolicyDocument=json.dumps(wanted["policy"]),
            **placement,
        )

    def _instance(self, number: int, profile: str, ids: Json) -> Json:
        side = number % 2
        address = f"10.0.{side + 1}.{10 + number}"
        instance = self._seeded(address).run_instances(
            MinCount=1,
            MaxCount=1,
            ImageId=ids["image"],
            InstanceType="m6i.large",
            SubnetId=ids["subnets"][side],
            PrivateIpAddress=address,
            SecurityGroupIds=[ids["security_group"]],
            IamInstanceProfile={"Name": profile},
            MetadataOptions={"HttpEndpoint": "enabled", "HttpTokens": "required", "HttpPutResponseHopLimit": 2},
        )["Instances"][0]
        return {"id": instance["InstanceId"], "address": address, "zone": instance["Placement"]["AvailabilityZone"]}
