"""What each injected fault looks like on the wire. The names are those of `Fault` in the Rust rig."""

import threading
import time
from collections.abc import Callable

from werkzeug.wrappers import Response

from . import ACCOUNT
from .protocol import Call

CALLER = f"arn:aws:sts::{ACCOUNT}:assumed-role/karpenter-health/rig"
UNFINISHED_PAGE = "unfinished"

# The status and code from EC2, from the other XML services, and from the JSON services.
REFUSALS = {
    "Deny": ((403, "UnauthorizedOperation"), (403, "AccessDenied"), (403, "AccessDeniedException")),
    "Throttle": ((503, "RequestLimitExceeded"), (400, "Throttling"), (400, "ThrottlingException")),
    "ServerError": ((500, "InternalError"), (500, "InternalFailure"), (500, "InternalFailure")),
    "ExpiredCredentials": ((400, "RequestExpired"), (403, "ExpiredToken"), (403, "ExpiredTokenException")),
}


class RateLimit:
    """A token bucket that holds one second's calls. A rate of 0 admits every call."""

    def __init__(self, rate: int) -> None:
        self._rate = rate
        self._tokens = float(rate)
        self._filled = time.monotonic()
        self._lock = threading.Lock()

    def admits(self) -> bool:
        with self._lock:
            now = time.monotonic()
            self._tokens = min(self._rate, self._tokens + (now - self._filled) * self._rate)
            self._filled = now
            has_token = self._tokens >= 1
            self._tokens -= has_token
            return has_token or not self._rate


def inject(fault: str, call: Call, answer: Callable[[], Response]) -> Response:
    if fault == "CutPage" and (token_name := call.page_token_name):
        if token_name in call.parameters:
            return _refuse("ServerError", call)
        return call.empty_page(token_name, UNFINISHED_PAGE)
    if fault in ("CutPage", "CutBody"):
        return _cut(answer())
    return _refuse(fault, call)


def _refuse(fault: str, call: Call) -> Response:
    ec2, xml, other = REFUSALS[fault]
    status, code = ec2 if call.service == "ec2" else xml if call.speaks_xml else other
    messages = {
        "Deny": f"User: {CALLER} is not authorized to perform: {call.name}",
        "Throttle": "Rate exceeded",
        "ServerError": "An internal error has occurred",
        "ExpiredCredentials": "The security token included in the request is expired",
    }
    return call.error(status, code, messages[fault])


def _cut(response: Response) -> Response:
    """Promises the whole body, and hangs up half way through it."""
    body = response.get_data()
    response.set_data(body[: len(body) // 2])
    response.headers["Content-Length"] = str(len(body))
    return response
