"""Launch templates and instances. They are kept apart from moto's, so that they outlast a change of the VPC."""

import base64
import fnmatch
import itertools
from datetime import UTC, datetime

from werkzeug.wrappers import Response

from .. import ACCOUNT
from ..account import Account
from ..catalogue import Catalogue
from ..protocol import Call, Json

KMS_FAILURE = "Client.InvalidKMSKey.InvalidState"


def tags_for(kind: str, *holders: Json) -> list[Json]:
    """The tags that a request, or a launch template's data, puts on this kind of resource."""
    specifications = [each for holder in holders for each in holder.get("TagSpecifications", [])]
    tags = [tag for each in specifications if each["ResourceType"] == kind for tag in each["Tags"]]
    return list({tag["Key"]: tag for tag in tags}.values())


def is_spot(fleet: Json) -> bool:
    return bool(fleet["TargetCapacitySpecification"]["DefaultTargetCapacityType"] == "spot")


def _passes(resource: Json, filters: list[Json]) -> bool:
    fields = {f"tag:{tag['Key']}": [tag.get("Value", "")] for tag in resource.get("Tags", [])}
    fields["tag-key"] = [name.removeprefix("tag:") for name in fields]
    if "InstanceId" in resource:
        fields |= {"instance-id": [resource["InstanceId"]], "instance-state-name": [resource["State"]["Name"]]}
    return all(any(fnmatch.filter(fields.get(each["Name"], []), value) for value in each["Values"]) for each in filters)


class Compute:
    def __init__(self, account: Account) -> None:
        self._account = account
        self._numbers = itertools.count(1)
        self._templates: dict[str, Json] = {}
        self.instances: dict[str, Json] = {each["InstanceId"]: each for each in account.instances()}
        # The template's data of each instance that a fleet launched.
        self.launched_with: dict[str, Json] = {}

    def template(self, named: Json) -> Json | None:
        by_id = (each for each in self._templates.values() if each["LaunchTemplateId"] == named.get("LaunchTemplateId"))
        return next(by_id, self._templates.get(named.get("LaunchTemplateName", "")))

    @staticmethod
    def groups_of(template: Json) -> list[str]:
        data = template["Data"]
        return list(data.get("SecurityGroupIds") or data["NetworkInterfaces"][0]["Groups"])

    def answer(self, call: Call) -> Response | None:
        """None for a call that is not about launch templates or instances."""
        match call.name:
            case "ec2:CreateLaunchTemplate":
                return call.reply({"LaunchTemplate": self._create_template(call.input)})
            case "ec2:DescribeLaunchTemplates":
                return self._describe_templates(call)
            case "ec2:DeleteLaunchTemplate":
                if not (template := self.template(call.input)):
                    return self._no_such_template(call)
                return call.reply({"LaunchTemplate": self._templates.pop(template["LaunchTemplateName"])})
            case "ec2:DescribeInstances":
                return self._describe_instances(call)
            case "ec2:GetConsoleOutput":
                return call.reply({"Output": base64.b64encode(self._console(call.input["InstanceId"])).decode()})
            case "ec2:DescribeInstanceStatus":
                return call.reply({"InstanceStatuses": []})
            case "ec2:CreateTags":
                for instance in map(self.instances.__getitem__, call.input["Resources"]):
                    instance["Tags"] = list({tag["Key"]: tag for tag in instance["Tags"] + call.input["Tags"]}.values())
                return call.reply({})
            case "ec2:TerminateInstances":
                return call.reply({"TerminatingInstances": list(map(self.terminate, call.input["InstanceIds"]))})
        return None

    def launch_error(self, template: Json, is_spot: bool) -> Json | None:
        """Why EC2 would launch nothing from this template, apart from a lack of permission."""
        profile = template["Data"]["IamInstanceProfile"]["Name"]
        if profile not in self._account.profiles():
            message = (
                f"Value ({profile}) for parameter iamInstanceProfile.name is invalid. Invalid IAM Instance Profile name"
            )
            return {"code": "InvalidParameterValue", "message": message}
        if is_spot and "AWSServiceRoleForEC2Spot" not in self._account.wanted["iam"]["roles"]:
            message = "The provided credentials do not have permission to create the service-linked role for EC2 Spot."
            return {"code": "AuthFailure.ServiceLinkedRoleCreationNotPermitted", "message": message}
        return None

    def create_fleet(self, call: Call, refusal: str | None) -> Response:
        """Launches the cheapest override, or the first by priority. A fleet that fails still gets HTTP 200."""
        given = call.input
        offers = [
            {"LaunchTemplateSpecification": config["LaunchTemplateSpecification"], "Overrides": override}
            for config in given["LaunchTemplateConfigs"]
            for override in config["Overrides"]
        ]
        catalogue = Catalogue(self._account.wanted)

        def price(each: Json) -> float:
            override = each["Overrides"]
            return catalogue.price(override["InstanceType"], override["AvailabilityZone"] if is_spot(given) else None)

        options = given.get("SpotOptions" if is_spot(given) else "OnDemandOptions", {})
        is_prioritized = options.get("AllocationStrategy", "").endswith("prioritized")
        offer = min(offers, key=lambda each: float(each["Overrides"]["Priority"]) if is_prioritized else price(each))
        if not (template := self.template(offer["LaunchTemplateSpecification"])):
            return self._no_such_template(call)
        fleet: Json = {"FleetId": f"fleet-{next(self._numbers):08x}", "Errors": [], "Instances": []}
        lifecycle = {"Lifecycle": "spot" if is_spot(given) else "on-demand"}
        error = self.launch_error(template, is_spot(given)) or self._account.wanted["launches"]["fleet_error"]
        if (subnet := offer["Overrides"]["SubnetId"]) not in self._account.ids["subnets"]:
            message = f"Security group {self.groups_of(template)[0]} and subnet {subnet} belong to different networks."
            error = {"code": "InvalidParameter", "message": message}
        if refusal:
            error = {"code": "UnauthorizedOperation", "message": refusal}
        if error:
            failure = lifecycle | {"ErrorCode": error["code"], "ErrorMessage": error["message"]}
            return call.reply(fleet | {"Errors": [failure | {"LaunchTemplateAndOverrides": each} for each in offers]})
        count = given["TargetCapacitySpecification"]["TotalTargetCapacity"]
        ids = [self._launch(template, offer["Overrides"], given) for _ in range(count)]
        launched = {"LaunchTemplateAndOverrides": offer, "InstanceType": offer["Overrides"]["InstanceType"]}
        return call.reply(fleet | {"Instances": [lifecycle | launched | {"InstanceIds": ids}]})

    def _console(self, instance_id: str) -> bytes:
        user_data = base64.b64decode(self.launched_with.get(instance_id, {}).get("UserData", ""))
        failure = b'nodeadm[1412]: fatal nodeadm/main.go:46 Command failed {"error": "no config in chain"}\r\n'
        return b"Amazon Linux 2023\r\n" + (b"" if b"kind: NodeConfig" in user_data else failure)

    def _create_template(self, given: Json) -> Json:
        template = {
            "LaunchTemplateId": f"lt-{next(self._numbers):017x}",
            "LaunchTemplateName": given["LaunchTemplateName"],
            "Tags": tags_for("launch-template", given),
            "Data": given["LaunchTemplateData"],
        }
        self._templates[given["LaunchTemplateName"]] = template
        return template

    def _describe_templates(self, call: Call) -> Response:
        names = call.input.get("LaunchTemplateNames") or list(self._templates)
        if not set(names) <= self._templates.keys():
            return self._no_such_template(call)
        named = [self._templates[name] for name in names]
        return call.reply({"LaunchTemplates": [each for each in named if _passes(each, call.input.get("Filters", []))]})

    @staticmethod
    def _no_such_template(call: Call) -> Response:
        message = "At least one of the launch templates specified in the request does not exist."
        return call.error(400, "InvalidLaunchTemplateName.NotFoundException", message)

    def _describe_instances(self, call: Call) -> Response:
        ids = call.input.get("InstanceIds") or list(self.instances)
        if unknown := set(ids) - self.instances.keys():
            return call.error(400, "InvalidInstanceID.NotFound", f"The instance ID '{min(unknown)}' does not exist")
        found = [self.instances[each] for each in ids if _passes(self.instances[each], call.input.get("Filters", []))]
        return call.reply({"Reservations": [{"Instances": [instance]} for instance in found]})

    def _launch(self, template: Json, override: Json, fleet: Json) -> str:
        number, data, ids = next(self._numbers), template["Data"], self._account.ids
        # The VPC's n-th private subnet is 10.0.n.0/24, and the first addresses are the node group's.
        subnet = 1 + (override["SubnetId"] != ids["subnets"][0])
        # A cluster that outgrows them goes on in a range that no subnet has.
        block, host = divmod(len(self.launched_with), 230)
        address = f"10.0.{subnet + 100 * block}.{20 + host}"
        profile = data["IamInstanceProfile"]["Name"]
        instance = {
            "InstanceId": f"i-{number:017x}",
            "InstanceType": override["InstanceType"],
            "InstanceLifecycle": "spot" if is_spot(fleet) else None,
            "SpotInstanceRequestId": f"sir-{number:08x}" if is_spot(fleet) else None,
            "ImageId": override.get("ImageId", data["ImageId"]),
            "LaunchTime": datetime.now(UTC),
            "State": {"Name": "running"},
            "Placement": {"AvailabilityZone": override["AvailabilityZone"], "Tenancy": "default"},
            "VpcId": ids["vpc"],
            "SubnetId": override["SubnetId"],
            "PrivateIpAddress": address,
            "SecurityGroups": [{"GroupId": group} for group in self.groups_of(template)],
            "IamInstanceProfile": {"Arn": f"arn:aws:iam::{ACCOUNT}:instance-profile/{profile}"},
            "MetadataOptions": data.get("MetadataOptions"),
            "Tags": tags_for("instance", fleet),
        }
        if self._account.wanted["launches"]["volume_key_disabled"]:
            reason = {"Code": KMS_FAILURE, "Message": f"{KMS_FAILURE}: The KMS key provided is in an incorrect state"}
            instance |= {"State": {"Name": "terminated"}, "StateReason": reason}
        self.instances[instance["InstanceId"]] = instance
        self.launched_with[instance["InstanceId"]] = data
        return str(instance["InstanceId"])

    def terminate(self, instance_id: str) -> Json:
        instance = self.instances[instance_id]
        before, instance["State"] = instance["State"], {"Name": "terminated"}
        return {"InstanceId": instance_id, "PreviousState": before, "CurrentState": instance["State"]}
