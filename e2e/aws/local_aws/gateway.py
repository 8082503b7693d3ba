"""The endpoint that clients call, and the `/rig/` routes through which tests steer it."""

import base64
import fnmatch
import html
import re
import threading
import time
from collections.abc import Iterable
from io import BytesIO
from urllib.parse import quote
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

from werkzeug.wrappers import Request, Response

from . import catalogue, cli, eks, faults, moto_gaps
from .account import Account
from .live.front import Front
from .protocol import Call, Json, access_key, json_reply

LONG_AGO = "2024-01-01T00:00:00Z"


class Gateway:
    def __init__(self, moto: WSGIApplication, account: Account) -> None:
        self._moto = moto
        self._account = account
        # Held while the account is read or rebuilt, so that no call sees half of one.
        self._account_lock = threading.Lock()
        # moto spends tens of milliseconds on a reply, which would drown the latency that a test sets.
        self._replies: dict[str, tuple[bytes, int, list[tuple[str, str]]]] = {}
        self._calls: list[tuple[Call, Json]] = []
        self._latency = 0.0
        # moto has every real instance type, and takes seconds to list them.
        self._offers_every_type = False
        self._faults: list[tuple[str, str]] = []
        self._faults_changed = threading.Condition()
        self._iam_limit = faults.RateLimit(0)
        self._console: str | None = None
        # Karpenter's side of the account, in a rig that runs the real one.
        self._live: Front | None = None

    def __call__(self, environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        request = Request(environ)
        if self._live and request.path.startswith(("/live/", "/latest/", "/v1/credentials")):
            with self._account_lock:
                response = self._live.serve_locally(request)
        elif request.path.startswith("/rig/"):
            response = json_reply(self._steer(request))
        else:
            response = self._serve(request)
        return response(environ, start_response)

    def _steer(self, request: Request) -> object:
        match request.method, request.path.removeprefix("/rig/"):
            case "PUT", "account":
                with self._account_lock:
                    self._replies.clear()
                    ids = self._account.apply(request.get_json())
                    if self._live:
                        self._live.hosts.follow(self._account.wanted["network"])
                    return ids
            case "PUT", "live":
                self._live = Front(request.get_json(), self._account, self._account_lock, self._answer)
            case "PUT", "faults":
                with self._faults_changed:
                    self._faults = request.get_json()
                    self._faults_changed.notify_all()
            case "PUT", "every-instance-type":
                self._offers_every_type = True
            case "PUT", "iam-rate":
                self._iam_limit = faults.RateLimit(request.get_json())
            case "PUT", "console":
                self._console = request.get_json()["output"]
            case "PUT", "latency":
                self._latency = request.get_json()
            case "DELETE", "calls":
                self._calls = []
            case "GET", "calls":
                return [record for _, record in self._calls]
            case "GET", "cli-arguments":
                return [cli.arguments(call) for call, _ in self._calls]
            case route:
                raise LookupError(route)
        return None

    def _serve(self, request: Request) -> Response:
        started = time.time()
        call = Call.parse(request)
        record: Json = {"name": call.name, "started": started, "ended": None}
        self._calls.append((call, record))
        time.sleep(self._latency)
        with self._faults_changed:
            self._faults_changed.wait_for(lambda: self._fault_for(call, request) != "Hang")
            fault = self._fault_for(call, request)
        if call.service == "iam" and not self._iam_limit.admits():
            fault = "Throttle"

        def answer() -> Response:
            with self._account_lock:
                return self._answer(call, request)

        response = faults.inject(fault, call, answer) if fault else answer()
        record["ended"] = time.time()
        return response

    def _fault_for(self, call: Call, request: Request) -> str | None:
        names = [call.name, f"{call.name}@{access_key(request)}"]
        return next((fault for glob, fault in self._faults if fnmatch.filter(names, glob)), None)

    def _answer(self, call: Call, request: Request) -> Response:
        if self._live and (response := self._live.compute.answer(call)):
            return response
        is_left_to_moto = self._offers_every_type and call.name.startswith("ec2:DescribeInstanceType")
        if not is_left_to_moto and (result := catalogue.Catalogue(self._account.wanted).answer(call)) is not None:
            return call.reply(result)
        if call.name == "ec2:GetConsoleOutput" and self._console is not None:
            return call.reply({"Output": base64.b64encode(self._console.encode()).decode()})
        if call.service == "eks":
            return eks.answer(call, self._account)
        if call.name == "ssm:GetParameter" and call.parameters["Name"].startswith("/aws/service/"):
            # AWS's own parameters exist here for the newest release alone.
            if not re.search("recommended|latest", call.parameters["Name"]):
                return call.error(400, "ParameterNotFound", "")
            image = self._account.ids["image"]
            return json_reply({"Parameter": {"Name": call.parameters["Name"], "Type": "String", "Value": image}})
        if call.name == "iam:AttachRolePolicy":
            self._account.load_if_managed_by_aws(call.parameters["PolicyArn"])
        if not call.is_read:
            self._account.is_edited = not self._live
            self._replies.clear()
            return call.reply({}) if moto_gaps.write(call) else self._ask_moto(call, request)
        if repr(call) not in self._replies:
            reply = self._ask_moto(call, request)
            self._replies[repr(call)] = reply.get_data(), reply.status_code, list(reply.headers)
        return Response(*self._replies[repr(call)])

    def _ask_moto(self, call: Call, request: Request) -> Response:
        environ = request.environ | {"wsgi.input": BytesIO(request.get_data())}
        response = Response.from_app(self._moto, environ, buffered=True)
        text = response.get_data(as_text=True)
        # What was built a moment ago would be excused by grace periods.
        text = re.sub(r"<(CreateDate|UpdateDate|launchTime)>[^<]*", rf"<\1>{LONG_AGO}", text)
        if call.name == "iam:GetPolicyVersion":
            # IAM percent-encodes every policy document; moto leaves this one plain.
            text = re.sub(r"<Document>\s*(\{[^<]*)", lambda m: "<Document>" + quote(html.unescape(m[1]), safe=""), text)
        if call.name == "ec2:DescribeRouteTables" and self._account.wanted["network"]["egress"] == "DeletedNatGateway":
            # moto keeps a route active after its NAT gateway is gone.
            text = re.sub(r"(<natGatewayId>(?:(?!</item>).)*?<state>)active", r"\1blackhole", text, flags=re.DOTALL)
        response.set_data(text)
        return Response(response.get_data(), response.status_code, response.headers)
