"""Runs an OpenStack control plane on loopback, with its state in the current folder.

`stack.py migrate` creates the databases and ends. `stack.py run` serves from a copy of that folder, prints
`stack is ready`, and lives until a service ends. The caller stops everything by killing the process group.
"""

import argparse
import getpass
import os
import shutil
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from string import Template

import pymysql

import seed

SOURCE = Path(__file__).resolve().parent
SERVICES = ("keystone", "placement", "glance", "neutron", "nova", "octavia")
DATABASES = ("keystone", "placement", "glance", "neutron", "nova_api", "nova", "nova_cell0", "octavia")
# Relative, so that the URLs which Nova stores in its database hold in every copy of the folder.
DATABASE_SOCKET = "db.sock"

children: dict[str, subprocess.Popen[bytes]] = {}


def configure(password: str, keystone_port: int, management_network: str = "") -> None:
    """Fills in the templates of `etc`. One named `_x.conf` is a piece that the others include as `$x`."""
    values = {
        "run": str(Path.cwd()),
        "venv": sys.prefix,
        "password": password,
        "auth_url": f"http://127.0.0.1:{keystone_port}/v3",
        "management_network": management_network,
    }
    values |= {
        f"{name}_db": f"mysql+pymysql://root@localhost/{name}?charset=utf8&unix_socket={DATABASE_SOCKET}"
        for name in DATABASES
    }
    for piece in ("credentials", "common"):
        values[piece] = Template((SOURCE / "etc" / f"_{piece}.conf").read_text()).substitute(values).strip()
    Path("etc").mkdir(exist_ok=True)
    for template in (SOURCE / "etc").glob("[!_]*"):
        text = Template(template.read_text()).substitute(values)
        target = Path("etc", template.name)
        # A service that is starting may be reading its file.
        if not target.exists() or target.read_text() != text:
            target.write_text(text)
    if not Path("etc/api-paste.ini").exists():
        shutil.copy(Path(sys.prefix, "etc/nova/api-paste.ini"), "etc")


def launcher(*arguments: str) -> list[str]:
    return [sys.executable, str(SOURCE / "launch.py"), *arguments]


def mysqld(program: str) -> list[str]:
    return [program, f"--defaults-file={Path('etc/mysql.cnf').resolve()}", f"--user={getpass.getuser()}"]


def start(name: str, command: Sequence[str], logs: Path) -> None:
    with (logs / f"{name}.log").open("w") as log:
        children[name] = subprocess.Popen(command, stdout=log, stderr=subprocess.STDOUT)


def wait_until(condition: Callable[[], bool], logs: Path) -> None:
    """Exits, showing the end of its log, if any child ends first."""
    while not condition():
        for name, child in children.items():
            if child.poll() is not None:
                lines = (logs / f"{name}.log").read_text(errors="replace").splitlines()
                sys.exit("\n".join([*lines[-40:], f"{name} ended with status {child.returncode}"]))
        time.sleep(0.25)


def accepts(family: socket.AddressFamily, address: str | tuple[str, int]) -> bool:
    with socket.socket(family) as probe:
        return probe.connect_ex(address) == 0


def start_database(program: str, logs: Path) -> None:
    start("mysql", mysqld(program), logs)
    wait_until(lambda: accepts(socket.AF_UNIX, DATABASE_SOCKET), logs)


def manage(commands: Sequence[str]) -> None:
    for command in commands:
        program, config, *arguments = command.split()
        print(program, *arguments[:2], flush=True)
        subprocess.run(launcher(program, "--config-file", f"etc/{config}", *arguments), check=True)


def migrate(options: argparse.Namespace) -> None:
    configure(options.password, keystone_port=0)
    subprocess.run([*mysqld(options.mysqld), "--initialize-insecure"], check=True)
    start_database(options.mysqld, options.logs)
    with pymysql.connect(user="root", unix_socket=DATABASE_SOCKET) as connection, connection.cursor() as cursor:
        for name in DATABASES:
            cursor.execute(f"CREATE DATABASE {name} CHARACTER SET utf8mb3")

    owner = f"--keystone-user {os.getuid()} --keystone-group {os.getgid()}"
    chains = [
        [
            "keystone-manage keystone.conf db_sync",
            f"keystone-manage keystone.conf fernet_setup {owner}",
            f"keystone-manage keystone.conf bootstrap --bootstrap-region-id RegionOne"
            f" --bootstrap-password {options.password}",
            "nova-manage nova.conf api_db sync",
            "nova-manage nova.conf cell_v2 map_cell0",
            "nova-manage nova.conf cell_v2 create_cell --name cell1",
            "nova-manage nova.conf db sync",
        ],
        [
            "neutron-db-manage neutron.conf upgrade heads",
            "placement-manage placement.conf db sync",
            "glance-manage glance-api.conf db_sync",
            "octavia-db-manage octavia.conf upgrade head",
        ],
    ]
    with ThreadPoolExecutor() as pool:
        list(pool.map(manage, chains))
    children["mysql"].terminate()
    children["mysql"].wait()
    shutil.rmtree("etc")


def run(options: argparse.Namespace) -> None:
    ports: dict[str, int] = dict(zip(SERVICES, options.ports, strict=True))

    def begin(*names: str) -> None:
        for name in names:
            start(name, launcher(name, str(ports[name])), options.logs)

    def wait_for(*names: str) -> None:
        wait_until(lambda: all(accepts(socket.AF_INET, ("127.0.0.1", ports[name])) for name in names), options.logs)
        print("up:", *names, flush=True)

    shutil.copytree(options.template, ".", dirs_exist_ok=True)
    Path("nova/instances").mkdir(parents=True, exist_ok=True)
    configure(options.password, ports["keystone"])
    start_database(options.mysqld, options.logs)

    begin("keystone", "placement", "glance", "neutron")
    wait_for("keystone")
    admin = seed.Admin(ports, options.password)
    admin.add_catalog()
    admin.add_demo_project(options.password)
    wait_for("placement")
    begin("nova")
    wait_for("neutron")
    configure(options.password, ports["keystone"], admin.add_management_network())
    begin("octavia")
    wait_for("glance", "nova", "octavia")
    admin.add_image_and_flavor()

    print("stack is ready", flush=True)
    wait_until(lambda: False, options.logs)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("action", choices=["migrate", "run"])
    parser.add_argument("--mysqld", required=True)
    parser.add_argument("--password", required=True)
    parser.add_argument("--logs", type=Path, required=True)
    parser.add_argument("--template", type=Path, help="the folder that `migrate` filled")
    parser.add_argument("--ports", type=int, nargs=len(SERVICES), help=", ".join(SERVICES))
    options = parser.parse_args()

    options.logs.mkdir(parents=True, exist_ok=True)
    os.environ |= {f"OS_{name.upper()}_CONFIG_DIR": str(Path("etc").resolve()) for name in SERVICES}
    os.environ |= {
        "OS_NEUTRON_CONFIG_FILES": "neutron.conf",
        "PYTHONPATH": str(SOURCE / "plugins"),
        "PYTHONWARNINGS": "ignore",
    }
    (migrate if options.action == "migrate" else run)(options)


if __name__ == "__main__":
    main()
