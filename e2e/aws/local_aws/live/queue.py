"""The interruption queue's messages. moto's long poll would hold the account's lock for twenty seconds."""

import hashlib
import json
import queue

from .. import ACCOUNT, REGION
from ..protocol import Json


class Interruptions:
    def __init__(self) -> None:
        self._bodies: queue.Queue[str] = queue.Queue()

    def warn_of(self, instance: str) -> None:
        detail = {"instance-id": instance, "instance-action": "terminate"}
        self._send("aws.ec2", "EC2 Spot Instance Interruption Warning", detail)

    def announce_retirement_of(self, instance: str) -> None:
        affected = [{"entityValue": instance}]
        detail = {"service": "EC2", "eventTypeCategory": "scheduledChange", "affectedEntities": affected}
        self._send("aws.health", "AWS Health Event", detail)

    def _send(self, source: str, kind: str, detail: Json) -> None:
        origin = {"version": "0", "account": ACCOUNT, "region": REGION, "source": source}
        self._bodies.put(json.dumps(origin | {"detail-type": kind, "detail": detail}))

    def receive(self, seconds: int) -> Json:
        try:
            body = self._bodies.get(timeout=seconds)
        except queue.Empty:
            return {}
        digest = hashlib.md5(body.encode()).hexdigest()
        return {"Messages": [{"MessageId": digest, "ReceiptHandle": digest, "MD5OfBody": digest, "Body": body}]}
