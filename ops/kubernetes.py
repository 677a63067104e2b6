"""A real Kubernetes API server on loopback, with its etcd. It has no node, so it runs no pod."""

import json
import os
import secrets
import shutil
import ssl
import subprocess
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from http.client import HTTPSConnection
from pathlib import Path
from typing import Any, NamedTuple

from ops.loopback import HOST, MissingToolError, free_port
from ops.rig.process import wait_for

INSTALLED_BY_CI = "/usr/local/lib/kubernetes/bin"


def program(name: str) -> str:
    if found := shutil.which(name, path=os.pathsep.join([INSTALLED_BY_CI, *os.get_exec_path()])):
        return found
    raise MissingToolError(f"needs {name} on PATH: run .ci/tools, or install it from conda-forge")


class ApiServer(NamedTuple):
    port: int
    token: str
    certificate: Path

    def call(self, method: str, path: str, body: object = None) -> tuple[int, Any]:
        trust = ssl.create_default_context(cafile=self.certificate)
        headers = {"Authorization": f"Bearer {self.token}", "Content-Type": "application/json"}
        with closing(HTTPSConnection(HOST, self.port, timeout=60, context=trust)) as connection:
            connection.request(method, path, None if body is None else json.dumps(body), headers)
            response = connection.getresponse()
            return response.status, json.load(response) if response.status < 300 else response.read()

    @property
    def kubeconfig(self) -> dict[str, Any]:
        cluster = {"server": f"https://{HOST}:{self.port}", "certificate-authority": str(self.certificate)}
        return {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "local", "cluster": cluster}],
            "users": [{"name": "local", "user": {"token": self.token}}],
            "contexts": [{"name": "local", "context": {"cluster": "local", "user": "local"}}],
            "current-context": "local",
        }

    def is_ready(self) -> bool:
        with suppress(OSError):
            return self.call("GET", "/api/v1/namespaces/default")[0] == 200
        return False


@contextmanager
def api_server(folder: Path, certificate: Path, key: Path) -> Iterator[ApiServer]:
    """The certificate is for 127.0.0.1. The programs' logs go to the folder."""
    server = ApiServer(free_port(), secrets.token_hex(), certificate)
    clients, peers = (f"http://{HOST}:{free_port()}" for _ in range(2))
    (folder / "tokens.csv").write_text(f"{server.token},admin,1,system:masters\n")
    flags: dict[str, dict[str, object]] = {
        "etcd": {
            "data-dir": folder / "etcd",
            "listen-client-urls": clients,
            "advertise-client-urls": clients,
            "listen-peer-urls": peers,
            "initial-advertise-peer-urls": peers,
            "initial-cluster": f"default={peers}",
        },
        "kube-apiserver": {
            "etcd-servers": clients,
            "bind-address": HOST,
            "advertise-address": HOST,
            "endpoint-reconciler-type": "none",  # which would refuse a loopback address
            "secure-port": server.port,
            "tls-cert-file": certificate,
            "tls-private-key-file": key,
            "token-auth-file": folder / "tokens.csv",
            "authorization-mode": "RBAC",
            "service-account-issuer": "local",
            "service-account-key-file": key,
            "service-account-signing-key-file": key,
            "service-cluster-ip-range": "10.0.0.0/24",
            "disable-admission-plugins": "ServiceAccount",  # no controller makes the default one
        },
    }
    with ExitStack() as running:
        for name, own in flags.items():
            log = running.enter_context((folder / f"{name}.log").open("w"))
            line = [program(name), *(f"--{flag}={value}" for flag, value in own.items())]
            running.callback(running.enter_context(subprocess.Popen(line, stdout=log, stderr=log)).kill)
        wait_for(server.is_ready, f"the API server, whose log is in {folder}", every=0.2)
        yield server
