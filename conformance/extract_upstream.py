"""Writes Karpenter's policies and CRDs, from a clone with its tags, in the form that `make conformance` reads.

Usage: extract_upstream.py CLONE FOLDER
"""

import json
import re
import subprocess
import sys
from pathlib import Path
from typing import Any

import yaml

TEMPLATE = "website/content/en/preview/getting-started/getting-started-with-karpenter/cloudformation.yaml"
OLDEST = (0, 32)
RELEASES_WITH_CRDS = ("v0.37.0", "v1.0.2")
VALUES = {
    "AWS::Partition": "aws",
    "AWS::Region": "us-west-2",
    "AWS::AccountId": "111122223333",
    "ClusterName": "demo",
    "KarpenterNodeRole.Arn": "arn:aws:iam::111122223333:role/KarpenterNodeRole-demo",
    "KarpenterInterruptionQueue.Arn": "arn:aws:sqs:us-west-2:111122223333:demo",
}


def git(clone: str, *arguments: str) -> str:
    done = subprocess.run(["git", "-C", clone, *arguments], capture_output=True, text=True, check=False)
    if done.returncode:
        sys.exit(f"{clone} is not a whole clone of aws/karpenter-provider-aws: {done.stderr.strip()}")
    return done.stdout


def last_patches(clone: str) -> list[str]:
    by_minor = {}
    for tag in git(clone, "tag", "--sort=version:refname").split():
        if numbers := re.fullmatch(r"v(\d+)\.(\d+)\.\d+", tag):
            by_minor[int(numbers[1]), int(numbers[2])] = tag
    return [tag for minor, tag in by_minor.items() if minor >= OLDEST]


def statements(template: str) -> list[Any]:
    filled = re.sub(r"\$\{([\w:.]+)\}", lambda name: VALUES.get(name[1], name[0]), template)
    # The base loader passes over CloudFormation's tags.
    resources = yaml.load(filled, Loader=yaml.BaseLoader)["Resources"].values()
    documents = [it["Properties"]["PolicyDocument"] for it in resources if it["Type"] == "AWS::IAM::ManagedPolicy"]
    return [statement for document in documents for statement in json.loads(document)["Statement"]]


def write(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def main(clone: str, folder: Path) -> None:
    tags = last_patches(clone)
    if not tags:
        sys.exit(f"{clone} has no release tags; run `git fetch --tags` in it")
    for tag in tags:
        policy = {"Version": "2012-10-17", "Statement": statements(git(clone, "show", f"{tag}:{TEMPLATE}"))}
        write(folder / "policies" / f"{tag}.json", json.dumps(policy, indent=2))
    for tag in (*RELEASES_WITH_CRDS, tags[-1]):
        for name in git(clone, "ls-tree", "--name-only", f"{tag}:pkg/apis/crds").split():
            write(folder / "crds" / tag / name, git(clone, "show", f"{tag}:pkg/apis/crds/{name}"))


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
