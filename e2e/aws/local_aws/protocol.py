"""Names an AWS request, and writes replies in the wire format of its service."""

import functools
import json
import re
from dataclasses import dataclass
from typing import Any
from urllib.parse import unquote
from xml.sax.saxutils import escape

from moto.core.parse import PROTOCOL_PARSERS
from moto.core.serialize import SERIALIZERS
from moto.core.utils import get_service_model
from werkzeug.wrappers import Request, Response

Json = dict[str, Any]


@functools.cache
def _model(service: str) -> Any:
    return get_service_model(service)


def access_key(request: Request) -> str:
    return request.headers.get("Authorization", "").partition("Credential=")[2].partition("/")[0]


@functools.cache
def _eks_routes() -> list[tuple[str, re.Pattern[str], str]]:
    operations = [_model("eks").operation_model(name) for name in _model("eks").operation_names]
    return [
        (each.http["method"], re.compile(re.sub(r"\{(\w+)\}", r"(?P<\1>[^/]+)", each.http["requestUri"])), each.name)
        for each in operations
    ]


@dataclass(frozen=True)
class Call:
    service: str
    action: str
    parameters: Json

    @classmethod
    def parse(cls, request: Request) -> "Call":
        scope = re.search(r"/([\w-]+)/aws4_request", request.headers.get("Authorization", ""))
        service = scope[1] if scope else "sts"  # only STS takes unsigned calls
        body = request.get_data()
        if service == "eks":
            # The decoded path would split an ARN at its slashes.
            path = request.environ["RAW_URI"].partition("?")[0]
            for method, route, action in _eks_routes():
                if method == request.method and (match := route.fullmatch(path)):
                    in_path = {name: unquote(value) for name, value in match.groupdict().items()}
                    return cls(service, action, in_path | request.args.to_dict() | json.loads(body or "{}"))
        if target := request.headers.get("X-Amz-Target"):
            return cls(service, target.rpartition(".")[2], json.loads(body or "{}"))
        return cls(service, request.form.get("Action", "Unknown"), request.form.to_dict())

    @property
    def name(self) -> str:
        return f"{self.service}:{self.action}"

    @property
    def is_read(self) -> bool:
        return self.action.startswith(("Describe", "Get", "List"))

    @property
    def speaks_xml(self) -> bool:
        return self.service in ("ec2", "iam", "sts")

    @property
    def _operation(self) -> Any:
        return _model(self.service).operation_model(self.action)

    @functools.cached_property
    def input(self) -> Json:
        """The parameters as boto3 takes them, where a form spells them as `Filter.1.Value.2`."""
        if self.service == "eks":
            # A URL has names of its own for some parameters, and spells numbers as text.
            return {
                name: int(value) if shape.type_name == "integer" else value
                for name, shape in self._operation.input_shape.members.items()
                if (value := self.parameters.get(shape.serialization.get("name", name))) is not None
            }
        if not self.speaks_xml:
            return self.parameters
        parser = PROTOCOL_PARSERS[_model(self.service).protocol](self._operation)
        request: Any = {"values": self.parameters}
        return dict(parser.parse(request))

    @property
    def page_token_name(self) -> str | None:
        shape = self._operation.input_shape
        return next((name for name in ("NextToken", "nextToken", "Marker") if shape and name in shape.members), None)

    def reply(self, result: Json) -> Response:
        """`result` has the shape in which boto3 would return it."""
        if not self.speaks_xml:
            return json_reply(result)
        serializer = SERIALIZERS[_model(self.service).protocol](self._operation)
        return _xml_reply(str(serializer.serialize(result)["body"]), 200)

    def denial(self, message: str) -> Response:
        other = "AccessDenied" if self.speaks_xml or self.service == "sqs" else "AccessDeniedException"
        return self.error(403, "UnauthorizedOperation" if self.service == "ec2" else other, message)

    def error(self, status: int, code: str, message: str) -> Response:
        if not self.speaks_xml:
            response = json_reply({"__type": code, "message": message}, status)
            response.headers["x-amzn-ErrorType"] = code
            return response
        error = f"<Error><Code>{code}</Code><Message>{escape(message)}</Message></Error>"
        if self.service == "ec2":
            return _xml_reply(f"<Response><Errors>{error}</Errors></Response>", status)
        return _xml_reply(f"<ErrorResponse>{error}</ErrorResponse>", status)

    def empty_page(self, token_name: str, token: str) -> Response:
        """A page with no items that promises another, as AWS may send at any time."""
        if not self.speaks_xml:
            return json_reply({token_name: token})
        body = f"<nextToken>{token}</nextToken>"
        if self.service == "iam":
            body = f"<{self.action}Result><IsTruncated>true</IsTruncated><Marker>{token}</Marker></{self.action}Result>"
        return _xml_reply(f"<{self.action}Response>{body}</{self.action}Response>", 200)


def json_reply(body: object, status: int = 200) -> Response:
    return Response(json.dumps(body), status, mimetype="application/json")


def _xml_reply(body: str, status: int) -> Response:
    return Response(body, status, mimetype="text/xml")
