"""A few instance types, with their real shapes from moto and made-up prices."""

import json
from datetime import UTC, datetime

from moto.ec2.models.instance_types import INSTANCE_TYPES

from . import REGION
from .protocol import Call, Json

TYPES = [f"{family}.{size}" for family in ("c5", "m5", "r5") for size in ("large", "xlarge", "2xlarge", "4xlarge")]
ZONE_IDS = {f"{REGION}a": "usw2-az2", f"{REGION}b": "usw2-az1"}
SPOT_DISCOUNT = 0.3


def price(name: str) -> float:
    shape = INSTANCE_TYPES[name]
    return float(shape["VCpuInfo"]["DefaultVCpus"] / 32 + shape["MemoryInfo"]["SizeInMiB"] / 2**18)


def answer(call: Call) -> Json | None:
    """None for a call that is not about the catalogue."""
    offers = [(name, zone) for name in TYPES for zone in ZONE_IDS]
    match call.name:
        case "ec2:DescribeInstanceTypes":
            return {"InstanceTypes": [INSTANCE_TYPES[name] for name in TYPES]}
        case "ec2:DescribeInstanceTypeOfferings":
            by_id = call.input.get("LocationType") == "availability-zone-id"
            rows = [{"InstanceType": name, "Location": ZONE_IDS[zone] if by_id else zone} for name, zone in offers]
            return {"InstanceTypeOfferings": rows}
        case "ec2:DescribeSpotPriceHistory":
            return {"SpotPriceHistory": [_spot_price(name, zone) for name, zone in offers]}
        case "pricing:GetProducts":
            return {"PriceList": [_product(name) for name in TYPES]}
    return None


def _spot_price(name: str, zone: str) -> Json:
    amount = f"{price(name) * SPOT_DISCOUNT:.4f}"
    return {"InstanceType": name, "AvailabilityZone": zone, "SpotPrice": amount, "Timestamp": datetime.now(UTC)}


def _product(name: str) -> str:
    term = {"priceDimensions": {"hour": {"pricePerUnit": {"USD": str(price(name))}}}}
    return json.dumps({"product": {"attributes": {"instanceType": name}}, "terms": {"OnDemand": {"offer": term}}})
