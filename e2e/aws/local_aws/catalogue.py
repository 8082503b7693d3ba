"""A few instance types, with their real shapes from moto and made-up prices."""

import json
from datetime import UTC, datetime

from moto.ec2.models.instance_types import INSTANCE_TYPES

from . import REGION
from .protocol import Call, Json

SIZES = ("large", "xlarge", "2xlarge", "4xlarge")
# By what follows a family's letter, how much more it costs.
GENERATIONS = {"5": 1.0, "5a": 0.9, "6i": 1.04}
ZONE_IDS = {f"{REGION}a": "usw2-az2", f"{REGION}b": "usw2-az1"}
SPOT_DISCOUNT = 0.3


class Catalogue:
    """The wide one has three generations, and Spot prices that differ by type and by zone."""

    def __init__(self, account: Json) -> None:
        self._is_wide = account["launches"]["wide_catalogue"]
        generations = list(GENERATIONS)[: 3 if self._is_wide else 1]
        self._types = [f"{letter}{each}.{size}" for each in generations for letter in "cmr" for size in SIZES]

    def price(self, name: str, spot_zone: str | None = None) -> float:
        shape = INSTANCE_TYPES[name]
        by_shape = shape["VCpuInfo"]["DefaultVCpus"] / 32 + shape["MemoryInfo"]["SizeInMiB"] / 2**18
        listed = float(by_shape * GENERATIONS[name[1:].split(".")[0]])
        if spot_zone is None:
            return listed
        surcharge = sum((name + 3 * spot_zone).encode()) % 7 / 20 if self._is_wide else 0
        return round(listed * (SPOT_DISCOUNT + surcharge), 4)

    def answer(self, call: Call) -> Json | None:
        """None for a call that is not about the catalogue."""
        offers = [(name, zone) for name in self._types for zone in ZONE_IDS]
        match call.name:
            case "ec2:DescribeInstanceTypes":
                return {"InstanceTypes": [INSTANCE_TYPES[name] for name in self._types]}
            case "ec2:DescribeInstanceTypeOfferings":
                by_id = call.input.get("LocationType") == "availability-zone-id"
                rows = [{"InstanceType": name, "Location": ZONE_IDS[zone] if by_id else zone} for name, zone in offers]
                return {"InstanceTypeOfferings": rows}
            case "ec2:DescribeSpotPriceHistory":
                return {"SpotPriceHistory": [self._spot_price(name, zone) for name, zone in offers]}
            case "ec2:DescribeCapacityReservations":
                return {"CapacityReservations": []}
            case "pricing:GetProducts":
                return {"PriceList": [self._product(name) for name in self._types]}
        return None

    def _spot_price(self, name: str, zone: str) -> Json:
        amount = f"{self.price(name, zone):.4f}"
        return {"InstanceType": name, "AvailabilityZone": zone, "SpotPrice": amount, "Timestamp": datetime.now(UTC)}

    def _product(self, name: str) -> str:
        term = {"priceDimensions": {"hour": {"pricePerUnit": {"USD": str(self.price(name))}}}}
        return json.dumps({"product": {"attributes": {"instanceType": name}}, "terms": {"OnDemand": {"offer": term}}})
