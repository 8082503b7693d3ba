"""The three ways in which a pod on EKS gets AWS credentials. A pod's token is its `namespace:serviceaccount`."""

from datetime import UTC, datetime, timedelta

from werkzeug.wrappers import Request, Response

from .. import ACCOUNT, REGION
from ..account import Account
from ..protocol import Call, Json, json_reply
from .iam import Iam, Permission, Session

AUDIENCE = "sts.amazonaws.com"
ROLES_PATH = "/latest/meta-data/iam/security-credentials/"


class Credentials:
    def __init__(self, account: Account, iam: Iam) -> None:
        self._account, self._iam = account, iam
        self.sessions: dict[str, Session] = {}  # by access key

    def from_agent(self, request: Request) -> Response:
        """The Pod Identity agent, which passes on what EKS answers."""
        eks = self._account.wanted["eks"]
        bound = {f"{each['namespace']}:{each['service_account']}": each["role_arn"] for each in eks["associations"]}
        cluster = f"arn:aws:eks:{REGION}:{ACCOUNT}:cluster/{eks['name']}"
        node = self._node_session()
        if why := self._iam.refusal(node, Permission("eks-auth:AssumeRoleForPodIdentity", cluster)):
            return Response(f"(AccessDeniedException): {why}, fault: client", 400)
        if not (role := bound.get(request.headers["Authorization"], "").rpartition("/")[2]):
            why = "The token included in the request has no service account role association for it."
            return Response(f"(ResourceNotFoundException): {why}, fault: client", 404)
        if not all(
            self._iam.trusts(role, "pods.eks.amazonaws.com", f"sts:{each}") for each in ("AssumeRole", "TagSession")
        ):
            why = "Unauthorized Exception! EKS does not have permissions to assume the associated role."
            return Response(f"(AccessDeniedException): {why}, fault: client", 400)
        return json_reply(self._issue(Session(role, f"eks-{eks['name']}-karpenter-0b1c2d3e")))

    def from_instance_metadata(self, request: Request) -> Response:
        node = self._node_session()
        answers = {
            "/latest/api/token": Response("token", headers={"X-aws-ec2-metadata-token-ttl-seconds": "600"}),
            "/latest/dynamic/instance-identity/document": json_reply({"region": REGION}),
            ROLES_PATH: Response(node.role),
            ROLES_PATH + node.role: json_reply({"Code": "Success", **self._issue(node)}),
        }
        return answers.get(request.path, Response("Not Found", 404))

    def from_web_identity(self, call: Call) -> Response:
        arn, issuer = call.input["RoleArn"], self._account.wanted["eks"]["issuer"]
        if f":{ACCOUNT}:" not in arn or not self._account.wanted["iam"]["oidc_provider"]:
            message = f"No OpenIDConnect provider found in your account for https://{issuer}"
            return call.error(400, "InvalidIdentityToken", message)
        role, provider = arn.rpartition("/")[2], f"arn:aws:iam::{ACCOUNT}:oidc-provider/{issuer}"
        claims = {f"{issuer}:sub": f"system:serviceaccount:{call.input['WebIdentityToken']}", f"{issuer}:aud": AUDIENCE}
        if not self._iam.trusts(role, provider, call.name, claims):
            return call.error(403, "AccessDenied", f"Not authorized to perform {call.name}")
        keys = self._issue(Session(role, call.input["RoleSessionName"]))
        return call.reply({"Credentials": keys | {"SessionToken": keys["Token"]}})

    def _node_session(self) -> Session:
        role = self._account.wanted["eks"]["node_group_role"].rpartition("/")[2]
        return Session(role, self._account.ids["instances"][0]["id"])

    def _issue(self, session: Session) -> Json:
        key = f"session-{session.role}-{session.name}"
        self.sessions[key] = session
        expiry = f"{datetime.now(UTC) + timedelta(hours=6):%Y-%m-%dT%H:%M:%SZ}"
        return {"AccessKeyId": key, "SecretAccessKey": "local", "Token": "local", "Expiration": expiry}
