"""Turns a recorded call into the `aws` command that makes it, for the benchmark's baseline."""

import json

from botocore import xform_name

from .protocol import Call


def arguments(call: Call) -> list[str]:
    return [call.service, xform_name(call.action, "-"), "--no-paginate", "--cli-input-json", json.dumps(call.input)]
