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
        event = {
            "version": "0",
            "account": ACCOUNT,
            "region": REGION,
            "source": "aws.ec2",
            "detail-type": "EC2 Spot Instance Interruption Warning",
            "detail": {"instance-id": instance, "instance-action": "terminate"},
        }
        self._bodies.put(json.dumps(event))

    def receive(self, seconds: int) -> Json:
        try:
            body = self._bodies.get(timeout=seconds)
        except queue.Empty:
            return {}
        digest = hashlib.md5(body.encode()).hexdigest()
        return {"Messages": [{"MessageId": digest, "ReceiptHandle": digest, "MD5OfBody": digest, "Body": body}]}
