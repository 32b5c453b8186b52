"""Runs one OpenStack program: `launch.py SERVICE PORT` or `launch.py NAME-manage ARGUMENTS`.

A service's parts share one process, so that the in-memory `fake:/` transport can stand in for a message broker.
Imports are late and in order, because these libraries act when they are imported.
"""

import gc
import importlib
import runpy
import sys
from pathlib import Path

Address = tuple[str, int]


def stay_on_loopback() -> None:
    """Nova and Neutron work out `my_ip` on import by connecting a UDP socket to an outside address."""
    from oslo_utils import netutils

    netutils.get_my_ipv4 = lambda: "127.0.0.1"
    netutils.get_my_ipv6 = lambda: "::1"


def serve(application: object, address: Address) -> None:
    from cheroot import wsgi

    wsgi.Server(address, application, numthreads=16, request_queue_size=128).safe_start()


def serve_nova(address: Address) -> None:
    application = importlib.import_module("nova.wsgi.osapi_compute").application

    import eventlet.wsgi
    from nova import context, objects, service

    for part in ("conductor", "scheduler", "compute"):
        service.Service.create(binary=f"nova-{part}", topic=part).start()
    objects.host_mapping.discover_hosts(context.get_admin_context())
    eventlet.wsgi.server(eventlet.listen(address, reuse_port=False), application, log_output=False)


def serve_octavia(address: Address) -> None:
    from octavia.api import app
    from oslo_config import cfg

    application = app.setup_app(argv=["octavia", "--config-file", "etc/octavia.conf"])
    importlib.import_module("octavia.controller.queue.v2.consumer").ConsumerService(0, cfg.CONF).run()
    serve(application, address)


def main() -> None:
    name, *arguments = sys.argv[1:]
    # These services hold millions of objects, and by default spend much of their time walking them.
    gc.set_threshold(50_000, 20, 20)
    if name.startswith("nova"):
        importlib.import_module("nova.monkey_patch").patch()
    stay_on_loopback()

    if name.endswith("-manage"):
        sys.argv = [str(Path(sys.prefix, "bin", name)), *arguments]
        runpy.run_path(sys.argv[0], run_name="__main__")
        return

    address = ("127.0.0.1", int(arguments[0]))
    sys.argv = [name]
    if name == "nova":
        serve_nova(address)
    elif name == "octavia":
        serve_octavia(address)
    else:
        serve(importlib.import_module(f"{name}.wsgi.api").application, address)


if __name__ == "__main__":
    main()
