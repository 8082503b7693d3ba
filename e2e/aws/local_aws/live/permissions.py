"""The permissions that AWS checks for a call, worked out from the call itself and the resources that it names."""

from .. import ACCOUNT, REGION
from ..account import Account
from ..protocol import Call, Json
from .compute import Compute, tags_for
from .iam import Iam, Permission

# AWS gives out an id only after it has decided. The simulator takes a `*` for "any one of them".
NEW_ID = "new"
Tags = list[Json]


def _arn(service: str, resource: str, account: str = ACCOUNT) -> str:
    return f"arn:aws:{service}:{REGION}:{account}:{resource}"


def _requested(tags: Tags) -> Json:
    keys = {"aws:TagKeys": sorted(tag["Key"] for tag in tags)} if tags else {}
    return {f"aws:RequestTag/{tag['Key']}": tag.get("Value", "") for tag in tags} | keys


def _held(tags: Tags) -> Json:
    return {f"aws:ResourceTag/{tag['Key']}": tag.get("Value", "") for tag in tags}


def _creating(action: str, kind: str, tags: Tags) -> list[Permission]:
    resource = _arn("ec2", f"{kind}/{NEW_ID}")
    tagging = Permission("ec2:CreateTags", resource, _requested(tags) | {"ec2:CreateAction": action})
    return [Permission(f"ec2:{action}", resource, _requested(tags)), *([tagging] if tags else [])]


class Permissions:
    def __init__(self, account: Account, compute: Compute, iam: Iam) -> None:
        self._account, self._compute, self._iam = account, compute, iam

    def of_call(self, call: Call) -> list[Permission]:
        given = call.input
        match call.name:
            case "ec2:CreateLaunchTemplate":
                return _creating(call.action, "launch-template", tags_for("launch-template", given))
            case "ec2:DeleteLaunchTemplate":
                template = self._compute.template(given)
                return [self._on_template(call.name, template)] if template else []
            case "ec2:CreateFleet":
                return self._of_fleet(given)
            case "ec2:RunInstances":
                subnets = [
                    each["SubnetId"] for each in [given, *given.get("NetworkInterfaces", [])] if "SubnetId" in each
                ]
                return self.of_launch(given, given["LaunchTemplate"], subnets, is_spot=False)
            case "ec2:CreateTags":
                return [self._on_instance(call.name, each, _requested(given["Tags"])) for each in given["Resources"]]
            case "ec2:TerminateInstances":
                return [self._on_instance(call.name, each, {}) for each in given["InstanceIds"]]
            case "ssm:GetParameter":
                owner = "" if given["Name"].startswith("/aws/service/") else ACCOUNT
                return [Permission(call.name, _arn("ssm", f"parameter/{given['Name'].lstrip('/')}", owner))]
            case "eks:DescribeCluster":
                return [Permission(call.name, _arn("eks", f"cluster/{given['name']}"))]
            case "iam:ListInstanceProfiles":
                path = given.get("PathPrefix", "/")
                return [Permission(call.name, f"arn:aws:iam::{ACCOUNT}:instance-profile{path}")]
            case _ if call.service == "sqs":
                queue = given.get("QueueName") or given["QueueUrl"].rpartition("/")[2]
                return [Permission(call.name, _arn("sqs", queue))]
            case _ if "InstanceProfileName" in given:
                return self._of_profile(call)
        return [Permission(call.name)]

    def of_launch(self, given: Json, named: Json, subnets: list[str], is_spot: bool) -> list[Permission]:
        """What `RunInstances` needs. EC2 checks the same when a fleet launches on its caller's behalf."""
        if not (template := self._compute.template(named)):
            return []
        data = template["Data"]
        kinds = ["instance", "volume", "network-interface", *["spot-instances-request"] * is_spot]
        needed = [each for kind in kinds for each in _creating("RunInstances", kind, tags_for(kind, given, data))]
        needed += self._using("ec2:RunInstances", template, subnets)
        groups = self._compute.groups_of(template)
        needed += [Permission("ec2:RunInstances", _arn("ec2", f"security-group/{group}")) for group in groups]
        role = self._account.role_in_profile(data["IamInstanceProfile"]["Name"])
        return needed + ([self._passing(role)] if role else [])

    def _of_fleet(self, given: Json) -> list[Permission]:
        kinds = ("fleet", "instance", "volume")
        needed = [each for kind in kinds for each in _creating("CreateFleet", kind, tags_for(kind, given))]
        for config in given["LaunchTemplateConfigs"]:
            if template := self._compute.template(config["LaunchTemplateSpecification"]):
                needed += self._using("ec2:CreateFleet", template, [each["SubnetId"] for each in config["Overrides"]])
        return needed

    def _using(self, action: str, template: Json, subnets: list[str]) -> list[Permission]:
        image = _arn("ec2", f"image/{template['Data']['ImageId']}", account="")
        inputs = [image, *(_arn("ec2", f"subnet/{subnet}") for subnet in sorted(set(subnets)))]
        return [self._on_template(action, template), *(Permission(action, each) for each in inputs)]

    def _on_template(self, action: str, template: Json) -> Permission:
        resource = _arn("ec2", f"launch-template/{template['LaunchTemplateId']}")
        return Permission(action, resource, _held(template["Tags"]))

    def _on_instance(self, action: str, instance: str, context: Json) -> Permission:
        tags = self._compute.instances.get(instance, {}).get("Tags", [])
        return Permission(action, _arn("ec2", f"instance/{instance}"), _held(tags) | context)

    def _passing(self, role: str) -> Permission:
        return Permission("iam:PassRole", self._iam.role_arn(role), {"iam:PassedToService": "ec2.amazonaws.com"})

    def _of_profile(self, call: Call) -> list[Permission]:
        given = call.input
        profile = self._account.profiles().get(given["InstanceProfileName"])
        path = profile.path if profile else given.get("Path", "/")
        resource = f"arn:aws:iam::{ACCOUNT}:instance-profile{path}{given['InstanceProfileName']}"
        requested, held = _requested(given.get("Tags", [])), _held(profile.tags if profile else [])
        needed = [Permission(call.name, resource, requested | held)]
        if call.action == "CreateInstanceProfile" and requested:
            # IAM judges the tagging as if the profile had its tags already.
            needed.append(Permission("iam:TagInstanceProfile", resource, requested | _held(given["Tags"])))
        if call.action == "AddRoleToInstanceProfile":
            needed.append(self._passing(given["RoleName"]))
        return needed
