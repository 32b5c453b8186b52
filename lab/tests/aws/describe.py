"""Prints what the AWS SDK makes of an endpoint's replies, as the CLI would."""

import importlib
import json
import sys

# The SDK exists only in moto's environment, where type checkers do not look.
ec2 = importlib.import_module("boto3").client("ec2")
reply = {
    **ec2.describe_instances(InstanceIds=sys.argv[1:]),
    **ec2.describe_availability_zones(),
    "Topology": ec2.describe_instance_topology(InstanceIds=sys.argv[1:])["Instances"],
}
json.dump(reply, sys.stdout, default=str, indent=4)
