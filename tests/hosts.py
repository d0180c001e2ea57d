"""Hosts for the deployment tests: network namespaces that reach nothing but each other."""

import os
import shutil
import signal
import subprocess
import sys
import time
from contextlib import ExitStack, suppress
from pathlib import Path
from uuid import uuid4

import psutil
import pytest

DEPLOY = Path(__file__).parents[1] / "deploy"
PATH = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
PATIENCE = 120  # seconds; only a failing test waits this long


def require(*programs):
    if missing := [name for name in programs if not shutil.which(name, path=PATH)]:
        pytest.skip(f"needs {', '.join(missing)}")


def require_jobqueue():
    on_ctrl_c = signal.getsignal(signal.SIGINT)
    module = pytest.importorskip("dask_jobqueue")
    signal.signal(signal.SIGINT, on_ctrl_c)  # the import replaces it, for every later test too
    return module


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE
    while not (result := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.1)
    return result


def run(*command, env=(), check=True, **options):
    result = subprocess.run(
        command,
        env=os.environ | {"PATH": PATH} | dict(env),
        stdin=subprocess.DEVNULL,
        capture_output=True,
        errors="replace",
        timeout=PATIENCE,
        **options,
    )
    assert not (check and result.returncode), result.stdout + result.stderr
    return result


def ip(*commands, inside):
    for command in commands:
        run("ip", "-netns", inside, *command.split())


class Network(ExitStack):
    """A bridge with hosts on it. Closing it removes them and ends what they started."""

    def __init__(self, env):
        super().__init__()
        require("ip", "nsenter", "ss", "openssl")
        if os.geteuid() != 0:
            pytest.skip("needs root, for network namespaces")
        self.env = {"PATH": PATH} | env
        self.size = 0

    def __enter__(self):
        self.switch = self._namespace()
        ip("link add br0 up type bridge", inside=self.switch)
        return self

    def _namespace(self):
        name = f"dfcm-{uuid4().hex[:8]}"
        if (added := run("ip", "netns", "add", name, check=False)).returncode:
            pytest.skip(f"needs network namespaces: {added.stderr.strip()}")
        self.callback(run, "ip", "netns", "delete", name)
        return name

    def host(self):
        self.size += 1
        host = Host(self, self._namespace(), f"10.77.0.{self.size}")
        ip(
            f"link add port{self.size} up master br0 type veth peer eth0 netns {host.namespace}",
            inside=self.switch,
        )
        ip(
            f"address add {host.address}/24 dev eth0",
            "link set eth0 up",
            "link set lo up",
            inside=host.namespace,
        )
        return host


class Host:
    def __init__(self, network, namespace, address):
        self.network, self.namespace, self.address = network, namespace, address
        # `ip netns exec` would hide the cgroup mounts, which slurmd needs.
        self.enter = "nsenter", f"--net=/run/netns/{namespace}"

    def run(self, *command, env=(), **options):
        return run(*self.enter, *command, env=self.network.env | dict(env), **options)

    def start(self, *command, env=(), **options):
        env = os.environ | self.network.env | dict(env)
        process = psutil.Popen([*self.enter, *command], env=env, text=True, **options)
        self.network.callback(kill, process)
        return process

    def exposed(self):
        """The addresses at which other hosts find this one listening."""
        sockets = self.run("ss", "-Hltn", "not src 127.0.0.0/8 and not src [::1]").stdout
        ports = [line.split()[3].rpartition(":")[2] for line in sockets.splitlines()]
        return [f"{self.address}:{port}" for port in ports]

    def admitted(self, address, certificate=None):
        """Whether a TLS handshake succeeds. Version 1.2 reports a refusal within it."""
        options = ["-cert", certificate] if certificate else []
        command = "openssl", "s_client", "-tls1_2", "-connect", address, *options
        return self.run(*command, check=False).returncode == 0


def kill(process):
    with suppress(psutil.NoSuchProcess):
        for member in [process, *process.children(recursive=True)]:
            with suppress(psutil.NoSuchProcess):
                member.kill()
    process.communicate()
