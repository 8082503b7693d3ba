"""The EKS calls, answered from the wanted account: moto lacks associations, access entries and add-ons."""

import time
import zlib
from typing import Any

from werkzeug.wrappers import Response

from . import ACCOUNT, REGION
from .account import Account
from .protocol import Call, Json, json_reply

PAGE_SIZE = 2  # small, so that a client that does not page gets a wrong answer
CREATED = 1_704_067_200
ARN_PREFIX = f"arn:aws:eks:{REGION}:{ACCOUNT}"
NODE_GROUP = "system"


def answer(call: Call, account: Account) -> Response:
    wanted, asked = account.wanted["eks"], call.parameters
    if call.action == "ListClusters":
        return _page(call, "clusters", [wanted["name"]])
    if (name := asked.get("clusterName", asked.get("name"))) != wanted["name"]:
        return call.error(404, "ResourceNotFoundException", f"No cluster found for name: {name}.")
    if "AccessEntr" in call.action and wanted["authentication_mode"] == "CONFIG_MAP":
        message = "The cluster's authentication mode must be set to one of [API, API_AND_CONFIG_MAP]"
        return call.error(400, "InvalidRequestException", f"{message} to perform this operation.")

    match call.action:
        case "DescribeCluster":
            return json_reply({"cluster": _cluster(wanted, account.ids)})
        case "ListPodIdentityAssociations":
            return _page(call, "associations", _association_summaries(wanted, asked))
        case "DescribePodIdentityAssociation":
            return _one(call, "association", _associations(wanted).get(asked["associationId"]))
        case "ListAccessEntries":
            return _page(call, "accessEntries", list(wanted["access_entries"]))
        case "DescribeAccessEntry":
            return _one(call, "accessEntry", _access_entry(wanted, asked["principalArn"]))
        case "ListAddons":
            return _page(call, "addons", wanted["add_ons"])
        case "DescribeAddon":
            add_on = {"clusterName": name, "addonName": asked["addonName"], "status": "ACTIVE"}
            return _one(call, "addon", add_on if asked["addonName"] in wanted["add_ons"] else None)
        case "ListNodegroups":
            return _page(call, "nodegroups", [NODE_GROUP])
        case "DescribeNodegroup":
            group = {"nodegroupName": NODE_GROUP, "nodeRole": wanted["node_group_role"], "status": "ACTIVE"}
            found = asked["nodegroupName"] == NODE_GROUP
            return _one(call, "nodegroup", group | {"subnets": account.ids["subnets"]} if found else None)
        case "ListFargateProfiles":
            return _page(call, "fargateProfileNames", [])
    return _write(call, wanted)


def _write(call: Call, wanted: Json) -> Response:
    """The writes that fixes make. They last until another account is wanted."""
    asked = call.parameters
    match call.action:
        case "CreatePodIdentityAssociation":
            new = {"namespace": asked["namespace"], "service_account": asked["serviceAccount"]}
            if any(new.items() <= each.items() for each in wanted["associations"]):
                return call.error(409, "ResourceInUseException", "The association already exists.")
            wanted["associations"].append(new | {"role_arn": asked["roleArn"], "created_at": int(time.time())})
            return json_reply({})
        case "DeletePodIdentityAssociation":
            del wanted["associations"][list(_associations(wanted)).index(asked["associationId"])]
            return json_reply({})
        case "CreateAddon":
            if asked["addonName"] in wanted["add_ons"]:
                return call.error(409, "ResourceInUseException", "Addon already exists.")
            wanted["add_ons"].append(asked["addonName"])
            return json_reply({})
        case "CreateAccessEntry":
            if asked["principalArn"] in wanted["access_entries"]:
                return call.error(409, "ResourceInUseException", "The access entry is already in use on this cluster.")
            wanted["access_entries"][asked["principalArn"]] = asked.get("type", "STANDARD")
            return json_reply({})
        case "DeleteAccessEntry":
            del wanted["access_entries"][asked["principalArn"]]
            return json_reply({})
    return call.error(400, "InvalidRequestException", f"The rig does not serve {call.name}.")


def _page(call: Call, field: str, items: list[Any]) -> Response:
    start = int(call.parameters.get("nextToken", 0))
    end = start + PAGE_SIZE
    return json_reply({field: items[start:end], "nextToken": str(end) if end < len(items) else None})


def _one(call: Call, field: str, item: Json | None) -> Response:
    if item is None:
        return call.error(404, "ResourceNotFoundException", f"The {field} was not found.")
    return json_reply({field: item})


def _cluster(wanted: Json, ids: Json) -> Json:
    return {
        "name": wanted["name"],
        "arn": f"{ARN_PREFIX}:cluster/{wanted['name']}",
        "createdAt": CREATED,
        "status": "ACTIVE",
        "version": wanted["version"],
        "endpoint": wanted["endpoint"],
        "identity": {"oidc": {"issuer": f"https://{wanted['issuer']}"}},
        "accessConfig": {"authenticationMode": wanted["authentication_mode"]},
        "kubernetesNetworkConfig": {"ipFamily": "ipv4", "serviceIpv4Cidr": "172.20.0.0/16"},
        "resourcesVpcConfig": {
            "vpcId": ids["vpc"],
            "subnetIds": ids["subnets"],
            "securityGroupIds": [],
            "clusterSecurityGroupId": ids["security_group"],
            "endpointPrivateAccess": True,
            "endpointPublicAccess": True,
            "publicAccessCidrs": ["0.0.0.0/0"],
        },
    }


def _associations(wanted: Json) -> dict[str, Json]:
    by_id = {}
    for each in wanted["associations"]:
        key = f"a-{zlib.crc32(repr((each['namespace'], each['service_account'])).encode()):017x}"
        by_id[key] = {
            "clusterName": wanted["name"],
            "associationId": key,
            "associationArn": f"{ARN_PREFIX}:podidentityassociation/{wanted['name']}/{key}",
            "namespace": each["namespace"],
            "serviceAccount": each["service_account"],
            "roleArn": each["role_arn"],
            "createdAt": each["created_at"],
            "modifiedAt": each["created_at"],
        }
    return by_id


def _association_summaries(wanted: Json, asked: Json) -> list[Json]:
    return [
        {field: value for field, value in each.items() if field not in ("roleArn", "createdAt", "modifiedAt")}
        for each in _associations(wanted).values()
        if all(asked.get(field, each[field]) == each[field] for field in ("namespace", "serviceAccount"))
    ]


def _access_entry(wanted: Json, principal: str) -> Json | None:
    if principal not in wanted["access_entries"]:
        return None
    kind = wanted["access_entries"][principal]
    entry = {"clusterName": wanted["name"], "principalArn": principal, "type": kind, "createdAt": CREATED}
    if kind == "STANDARD":
        return entry | {"username": principal, "kubernetesGroups": []}
    return entry | {"username": "system:node:{{EC2PrivateDNSName}}", "kubernetesGroups": ["system:nodes"]}
