"""The AWS that Karpenter calls: it checks every call's permissions, and then has it answered."""

import threading
from collections.abc import Callable, Iterable
from wsgiref.types import StartResponse, WSGIEnvironment

from werkzeug.wrappers import Request, Response

from .. import REGION
from ..account import Account
from ..protocol import Call, Json, access_key, json_reply
from . import boot
from .compute import Compute, is_spot
from .credentials import Credentials
from .hosts import Hosts
from .iam import Iam, Permission, Session
from .permissions import Permissions
from .queue import Interruptions

# IAM and the price list are served from a region of their own.
GLOBAL_SERVICES = ("iam", "pricing")
EC2_PREAMBLE = "You are not authorized to perform this operation. "


class Front:
    def __init__(
        self, settings: Json, account: Account, lock: threading.Lock, answer: Callable[[Call, Request], Response]
    ) -> None:
        self._account, self._account_lock, self._answer_from_account = account, lock, answer
        self._iam = Iam(account, settings["simulator"])
        self._credentials = Credentials(account, self._iam)
        self.hosts = Hosts(settings["addresses"], self, (settings["certificate"], settings["key"]))
        self._reset()

    def _reset(self) -> None:
        """Forgets all that a Karpenter made."""
        for name in [name for name, profile in self._account.profiles().items() if profile.tags]:
            del self._account.profiles()[name]
        self.compute = Compute(self._account)
        self._interruptions = Interruptions()
        self._permissions = Permissions(self._account, self.compute, self._iam)
        # Each distinct permission that a call has needed, and whether the caller had it.
        self._checked: dict[str, Json] = {}

    def __call__(self, environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        # moto would guess the service from AWS's host name, and it knows fewer of those than of signatures.
        request = Request(environ | {"HTTP_HOST": "127.0.0.1"})
        call = Call.parse(request)
        with self._account_lock:
            response = self._serve(call, request)
        if response is None:
            response = call.reply(self._interruptions.receive(call.input["WaitTimeSeconds"]))
        return response(environ, start_response)

    def serve_locally(self, request: Request) -> Response:
        """What is not an AWS API: the node's two sources of credentials, and the rig's own questions."""
        match request.path:
            case "/v1/credentials":
                return self._credentials.from_agent(request)
            case "/live/machines":
                return json_reply(boot.machines(self._account, self.compute, self._iam))
            case "/live/permissions":
                return json_reply(list(self._checked.values()))
            case "/live/interrupt":
                self._interruptions.warn_of(request.get_json())
            case "/live/retire":
                self._interruptions.announce_retirement_of(request.get_json())
            case "/live/lose":
                self.compute.terminate(request.get_json())
            case "/live/reset":
                self._reset()
            case _:
                return self._credentials.from_instance_metadata(request)
        return json_reply(None)

    def _serve(self, call: Call, request: Request) -> Response | None:
        """None for a poll of the queue, which must wait without the lock."""
        if call.name == "sts:AssumeRoleWithWebIdentity":
            return self._credentials.from_web_identity(call)
        session = self._credentials.sessions[access_key(request)]
        if why := self._refusal(session, call, self._permissions.of_call(call)):
            return call.denial(EC2_PREAMBLE * (call.service == "ec2") + why)
        if call.input.get("DryRun"):
            return self._dry_run(call)
        match call.name:
            case "sqs:ReceiveMessage" if self._account.wanted["interruption"]["queue"]:
                return None
            case "sqs:DeleteMessage":
                return call.reply({})
            case "ec2:CreateFleet":
                return self.compute.create_fleet(call, self._launch_refusal(session, call))
            case "ssm:GetParameter" if "/x86_64/standard/" not in call.input["Name"]:
                return call.error(400, "ParameterNotFound", "")
            case "iam:ListInstanceProfiles":
                # moto ignores the path, and Karpenter would delete every profile that it is shown.
                path = call.input.get("PathPrefix", "/")
                owned = [each for each in self._account.profiles().values() if each.path.startswith(path)]
                rows = [{"InstanceProfileName": each.name, "Path": each.path, "Roles": []} for each in owned]
                return call.reply({"InstanceProfiles": rows, "IsTruncated": False})
        return self._answer_from_account(call, request)

    def _dry_run(self, call: Call) -> Response:
        template = self.compute.template(call.input.get("LaunchTemplate", {}))
        if template and (error := self.compute.launch_error(template, is_spot=False)):
            return call.error(400, error["code"], error["message"])
        return call.error(412, "DryRunOperation", "Request would have succeeded, but DryRun flag is set.")

    def _launch_refusal(self, session: Session, call: Call) -> str | None:
        needed = []
        for config in call.input["LaunchTemplateConfigs"]:
            template, subnets = (
                config["LaunchTemplateSpecification"],
                [each["SubnetId"] for each in config["Overrides"]],
            )
            needed += self._permissions.of_launch(call.input, template, subnets, is_spot(call.input))
        why = self._refusal(session, call, needed)
        return why and EC2_PREAMBLE + why

    def _refusal(self, session: Session, call: Call, needed: list[Permission]) -> str | None:
        endpoint = self._account.wanted["network"]["endpoints"].get(call.service)
        for permission in needed:
            service = permission.action.partition(":")[0]
            if service not in GLOBAL_SERVICES:
                permission.context["aws:RequestedRegion"] = REGION
            why = self._iam.refusal(
                session, permission, endpoint["policy"] if endpoint and service == call.service else None
            )
            self._checked[f"{permission} {why is None}"] = vars(permission) | {"allowed": why is None}
            if why:
                return why
        return None
