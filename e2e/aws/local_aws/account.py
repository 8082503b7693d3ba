"""Makes moto hold the wanted account, whose shape is `Account` in the Rust rig."""

import json
from typing import Any

import boto3
from moto.ec2.models import ec2_backends
from moto.events.models import events_backends
from moto.iam.aws_managed_policies import aws_managed_policies_data
from moto.iam.models import AWSManagedPolicy, iam_backends
from moto.sqs.models import sqs_backends

from . import ACCOUNT, REGION
from .network import Network
from .protocol import Json

INTERRUPTION_EVENTS = {
    "AWS Health Event": "aws.health",
    "EC2 Spot Instance Interruption Warning": "aws.ec2",
    "EC2 Instance Rebalance Recommendation": "aws.ec2",
    "EC2 Instance State-change Notification": "aws.ec2",
    "EC2 Capacity Reservation Instance Interruption Warning": "aws.ec2",
}


class Account:
    def __init__(self, moto_url: str) -> None:
        self.wanted: Json = {}
        self.ids: Json = {}
        # A caller has changed it, so all of it is rebuilt the next time.
        self.is_edited = False
        self._clients: dict[str, Any] = {
            service: boto3.client(service, endpoint_url=moto_url) for service in ("ec2", "events", "iam", "sqs")
        }
        self._policy_versions: dict[str, tuple[Json, int]] = {}

    def apply(self, wanted: Json) -> Json:
        """Rebuilds the services whose part changed, and returns the ids that EC2 gave out."""
        before, self.wanted = self.wanted, {}  # after a failure, nothing counts as built
        before, self.is_edited = {} if self.is_edited else before, False
        if wanted["iam"] != before.get("iam"):
            # Only a running Karpenter tags its profiles, and those outlast a change of the roles.
            karpenters = {name: profile for name, profile in self.profiles().items() if profile.tags}
            iam_backends[ACCOUNT]["aws"].reset()
            self._build_iam(wanted["iam"], wanted["eks"]["issuer"])
            self.profiles().update(karpenters)
        if wanted["network"] != before.get("network"):
            ec2_backends[ACCOUNT][REGION].reset()
            self.ids = Network(self._clients["ec2"], wanted["network"]).build()
        if wanted["interruption"] != before.get("interruption"):
            sqs_backends[ACCOUNT][REGION].reset()
            events_backends[ACCOUNT][REGION].reset()
            self._build_interruption(wanted["interruption"])
        self.wanted = wanted
        return self.ids

    def load_if_managed_by_aws(self, arn: str) -> None:
        """moto has a copy of each of AWS's own policies, and would take seconds to load them all."""
        if arn.startswith("arn:aws:iam::aws:"):
            name = arn.rpartition("/")[2]
            policy = AWSManagedPolicy.from_data(name, ACCOUNT, "aws", json.loads(aws_managed_policies_data)[name])
            iam_backends[ACCOUNT]["aws"].managed_policies.setdefault(arn, policy)

    def profiles(self) -> dict[str, Any]:
        """moto's instance profiles, by name."""
        return iam_backends[ACCOUNT]["aws"].instance_profiles

    def role_in_profile(self, name: str) -> str | None:
        profile = self.profiles().get(name)
        return str(profile.roles[0].name) if profile and profile.roles else None

    def instances(self) -> list[Json]:
        reservations = self._clients["ec2"].describe_instances()["Reservations"]
        return [instance for reservation in reservations for instance in reservation["Instances"]]

    def _build_iam(self, wanted: Json, issuer: str) -> None:
        iam = self._clients["iam"]
        for name, role in wanted["roles"].items():
            iam.create_role(RoleName=name, Path=role["path"], AssumeRolePolicyDocument=json.dumps(role["trust"]))
            for policy, document in role["attached"].items():
                iam.attach_role_policy(RoleName=name, PolicyArn=self._create_policy(f"{name}-{policy}", document))
            for policy, document in role["inline"].items():
                iam.put_role_policy(RoleName=name, PolicyName=policy, PolicyDocument=json.dumps(document))
            if role["boundary"]:
                boundary = self._create_policy(f"{name}-boundary", role["boundary"])
                iam.put_role_permissions_boundary(RoleName=name, PermissionsBoundary=boundary)
        for profile, role in wanted["instance_profiles"].items():
            iam.create_instance_profile(InstanceProfileName=profile)
            if role in wanted["roles"]:
                iam.add_role_to_instance_profile(InstanceProfileName=profile, RoleName=role)
        if wanted["oidc_provider"]:
            iam.create_open_id_connect_provider(
                Url=f"https://{issuer}", ClientIDList=["sts.amazonaws.com"], ThumbprintList=["f" * 40]
            )

    def _create_policy(self, name: str, document: Json) -> str:
        """An edited policy gets a new version id, as in IAM: clients cache documents by it."""
        last_document, version = self._policy_versions.get(name, (document, 1))
        version += last_document != document
        self._policy_versions[name] = document, version
        created = self._clients["iam"].create_policy(PolicyName=name, PolicyDocument=json.dumps(document))
        arn: str = created["Policy"]["Arn"]
        stored = iam_backends[ACCOUNT]["aws"].managed_policies[arn]
        stored.default_version_id = stored.versions[0].version_id = f"v{version}"
        return arn

    def _build_interruption(self, wanted: Json) -> None:
        if not wanted["queue"]:
            return
        arn = f"arn:aws:sqs:{REGION}:{ACCOUNT}:{wanted['queue']}"
        statement = {
            "Effect": "Allow",
            "Principal": {"Service": "events.amazonaws.com"},
            "Action": "sqs:SendMessage",
            "Resource": arn,
        }
        policy = json.dumps({"Version": "2012-10-17", "Statement": [statement]})
        self._clients["sqs"].create_queue(QueueName=wanted["queue"], Attributes={"Policy": policy})
        if not wanted["rules"]:
            return
        for kind, source in INTERRUPTION_EVENTS.items():
            rule, pattern = kind.replace(" ", ""), json.dumps({"source": [source], "detail-type": [kind]})
            self._clients["events"].put_rule(Name=rule, EventPattern=pattern)
            self._clients["events"].put_targets(Rule=rule, Targets=[{"Id": "karpenter", "Arn": arn}])
