"""Decides requests with iam-simulate, so that the product's own evaluator has no say in what Karpenter may do."""

import functools
import json
import subprocess
import threading
from dataclasses import dataclass, field

from .. import ACCOUNT
from ..account import Account
from ..protocol import Json

# The simulator drops the `sub` and `aud` of any issuer that AWS does not list, so the cluster's goes by a listed name.
KNOWN_ISSUER = "accounts.google.com"
POLICY_KINDS = {
    "scp": "service control policy",
    "vpce": "VPC endpoint policy",
    "pb": "permissions boundary",
    "identity": "identity-based policy",
    "resource": "resource-based policy",
}


@dataclass(frozen=True)
class Permission:
    """One action on one resource. A call may need several."""

    action: str
    resource: str = "*"
    context: Json = field(default_factory=dict)


@dataclass(frozen=True)
class Session:
    role: str
    name: str

    @property
    def arn(self) -> str:
        return f"arn:aws:sts::{ACCOUNT}:assumed-role/{self.role}/{self.name}"


class Iam:
    def __init__(self, account: Account, simulator: list[str]) -> None:
        self._account = account
        self._simulator = subprocess.Popen(simulator, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        self._lock = threading.Lock()
        self._simulate = functools.cache(self._ask_simulator)

    def role(self, name: str) -> Json | None:
        role: Json | None = self._account.wanted["iam"]["roles"].get(name)
        return role

    def role_arn(self, name: str) -> str:
        role = self.role(name)
        return f"arn:aws:iam::{ACCOUNT}:role{role['path'] if role else '/'}{name}"

    def refusal(self, session: Session, permission: Permission, endpoint_policy: Json | None = None) -> str | None:
        """AWS's words for why the session lacks the permission, or None if it has it."""
        role = self.role(session.role) or {"attached": {}, "inline": {}, "boundary": None}
        answer = self._decide(
            self.role_arn(session.role),
            permission,
            identity=[*role["attached"].values(), *role["inline"].values()],
            boundary=role["boundary"],
            organization=self._account.wanted["iam"]["organization_policy"],
            endpoint=endpoint_policy,
        )
        if answer["allowed"]:
            return None
        kind = POLICY_KINDS[answer["blockedBy"]]
        why = f"because no {kind} allows the {permission.action} action"
        if answer["explicit"]:
            why = f"with an explicit deny in {'an' if kind[0] == 'i' else 'a'} {kind}"
        on_resource = "" if permission.resource == "*" else f" on resource: {permission.resource}"
        return f"User: {session.arn} is not authorized to perform: {permission.action}{on_resource} {why}"

    def trusts(self, role_name: str, principal: str, action: str, context: Json | None = None) -> bool:
        role = self.role(role_name)
        permission = Permission(action, self.role_arn(role_name), context or {})
        return role is not None and self._decide(principal, permission, identity=[], trust=role["trust"])["allowed"]

    def _decide(self, principal: str, permission: Permission, **policies: object) -> Json:
        question = json.dumps({"principal": principal, **vars(permission), **policies})
        return self._simulate(question.replace(self._account.wanted["eks"]["issuer"], KNOWN_ISSUER))

    def _ask_simulator(self, question: str) -> Json:
        assert self._simulator.stdin and self._simulator.stdout
        with self._lock:
            print(question, file=self._simulator.stdin, flush=True)
            answer: Json = json.loads(self._simulator.stdout.readline())
        if "error" in answer:
            raise RuntimeError(f"iam-simulate could not decide {question}: {answer['error']}")
        return answer
