"""Turns a recorded call into the `aws` command that makes it, for the benchmark's baseline."""

import itertools
import json
from typing import Any

from botocore import xform_name

from .protocol import Call


def arguments(call: Call) -> list[str]:
    is_json = not call.speaks_xml and call.service != "eks"
    given = call.parameters if is_json else _value(call, call.input_shape, "") or {}
    return [call.service, xform_name(call.action, "-"), "--no-paginate", "--cli-input-json", json.dumps(given)]


def _value(call: Call, shape: Any, path: str) -> Any:
    """Gathers what a form or a URL spells as `Filter.1.Value.2`. None if the call did not send it."""
    if shape.type_name == "structure":
        members = {
            name: _value(call, member, f"{path}.{_wire_name(call, name, member)}".lstrip("."))
            for name, member in shape.members.items()
        }
        return {name: value for name, value in members.items() if value is not None} or None
    if shape.type_name == "list":
        prefix = path if call.service == "ec2" else f"{path}.member"
        items = (_value(call, shape.member, f"{prefix}.{number}") for number in itertools.count(1))
        return list(itertools.takewhile(lambda item: item is not None, items)) or None
    text = call.parameters.get(path)
    return text if text is None or shape.type_name == "string" else json.loads(text)


def _wire_name(call: Call, name: str, member: Any) -> str:
    wire: str = member.serialization.get("name", name)
    return wire[0].upper() + wire[1:] if call.service == "ec2" else wire
