"""Serves each AWS service on a loopback address of its own, and drops the packets that the VPC would."""

import contextlib
import ctypes
import ipaddress
import socket
import struct
import threading
from wsgiref.types import WSGIApplication

from werkzeug.serving import make_server

from ..protocol import Json

SO_ATTACH_FILTER, SO_DETACH_FILTER = 26, 27
# A packet filter of one instruction, "keep no bytes". A client then gets no answer to its SYN.
DROP_EVERYTHING = ctypes.create_string_buffer(struct.pack("HBBI", 0x06, 0, 0, 0))
PRIVATE_SUBNETS = ipaddress.ip_network("10.0.0.0/22")


def is_reachable(service: str, network: Json) -> bool:
    """Whether the private subnets reach `service`. A private name wins over the default route."""
    endpoint = network["endpoints"].get(service)
    if endpoint and endpoint["private_dns"]:
        return ipaddress.ip_network(endpoint["admits"]).overlaps(PRIVATE_SUBNETS)
    return network["egress"] in ("NatGateway", "TransitGateway")


class Hosts:
    def __init__(self, addresses: dict[str, str], application: WSGIApplication, tls: tuple[str, str]) -> None:
        self._listeners: dict[str, socket.socket] = {}
        for service, address in addresses.items():
            server = make_server(address, 443, application, threaded=True, ssl_context=tls)
            threading.Thread(target=server.serve_forever, daemon=True).start()
            self._listeners[service] = server.socket

    def follow(self, network: Json) -> None:
        for service, listener in self._listeners.items():
            if is_reachable(service, network):
                with contextlib.suppress(FileNotFoundError):  # it had no filter
                    listener.setsockopt(socket.SOL_SOCKET, SO_DETACH_FILTER, 0)
            else:
                program = struct.pack("HP", 1, ctypes.addressof(DROP_EVERYTHING))
                listener.setsockopt(socket.SOL_SOCKET, SO_ATTACH_FILTER, program)
