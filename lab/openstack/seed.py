"""What a new control plane needs before it is of use, made through its APIs."""

import json
import urllib.error
import urllib.request
from collections.abc import Mapping
from typing import Any

# Service name, type and the path of its endpoint.
CATALOG = (
    ("keystone", "identity", "/v3"),
    ("placement", "placement", ""),
    ("glance", "image", ""),
    ("neutron", "network", ""),
    ("nova", "compute", "/v2.1"),
    ("octavia", "load-balancer", ""),
)


class Admin:
    """A session of the user `admin`."""

    def __init__(self, ports: Mapping[str, int], password: str) -> None:
        self.urls = {name: f"http://127.0.0.1:{port}" for name, port in ports.items()}
        self.token = ""
        account = {"name": "admin", "domain": {"id": "default"}}
        identity = {"methods": ["password"], "password": {"user": {**account, "password": password}}}
        login = {"auth": {"identity": identity, "scope": {"project": account}}}
        self.identity = self.call("POST", "keystone", "/v3/auth/tokens", login)["token"]

    def call(self, method: str, service: str, path: str, body: object = None) -> Any:
        request = urllib.request.Request(self.urls[service] + path, method=method)
        request.add_header("X-Auth-Token", self.token)
        if isinstance(body, bytes):
            request.data = body
            request.add_header("Content-Type", "application/octet-stream")
        elif body is not None:
            request.data = json.dumps(body).encode()
            request.add_header("Content-Type", "application/json")
        try:
            with urllib.request.urlopen(request) as response:
                self.token = response.headers.get("X-Subject-Token", self.token)
                return json.loads(response.read() or "null")
        except urllib.error.HTTPError as error:
            raise SystemExit(f"{method} {request.full_url}: {error.code} {error.read().decode()}") from error

    def create(self, service: str, version: str, kind: str, **fields: object) -> str:
        return str(self.call("POST", service, f"/{version}/{kind}s", {kind: fields})[kind]["id"])

    def grant(self, role: str, user: str, project: str) -> None:
        role_id = self.call("GET", "keystone", f"/v3/roles?name={role}")["roles"][0]["id"]
        self.call("PUT", "keystone", f"/v3/projects/{project}/users/{user}/roles/{role_id}")

    def add_catalog(self) -> None:
        for name, kind, path in CATALOG:
            service = self.create("keystone", "v3", "service", name=name, type=kind)
            endpoint = {"service_id": service, "region_id": "RegionOne", "url": self.urls[name] + path}
            for interface in ("public", "internal"):
                self.create("keystone", "v3", "endpoint", interface=interface, **endpoint)
        # The services call each other as admin.
        self.grant("service", self.identity["user"]["id"], self.identity["project"]["id"])

    def add_demo_project(self, password: str) -> None:
        project = self.create("keystone", "v3", "project", name="demo", domain_id="default")
        user = self.create("keystone", "v3", "user", name="demo", domain_id="default", password=password)
        self.grant("member", user, project)

    def add_management_network(self) -> str:
        """The network on which Octavia boots its amphorae."""
        network = self.create("neutron", "v2.0", "network", name="lb-mgmt")
        self.create("neutron", "v2.0", "subnet", network_id=network, ip_version=4, cidr="198.18.0.0/22")
        return network

    def add_image_and_flavor(self) -> None:
        image = {"name": "fake", "disk_format": "raw", "container_format": "bare", "visibility": "public"}
        image_id = self.call("POST", "glance", "/v2/images", {**image, "tags": ["amphora"]})["id"]
        self.call("PUT", "glance", f"/v2/images/{image_id}/file", bytes(1024))
        self.create("nova", "v2.1", "flavor", id="1", name="m1.small", ram=512, vcpus=1, disk=1)
