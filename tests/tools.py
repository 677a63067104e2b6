"""Programs that some tests need. Without one, a test is skipped and says how to get it; under CI it fails."""

import os
import shutil
import subprocess

import pytest

from ops.broker.container import has_compose


def lacking(message):
    if os.environ.get("CI"):
        pytest.fail(message, pytrace=False)
    pytest.skip(message)


def require(program, remedy):
    if not shutil.which(program):
        lacking(f"needs {program} on PATH: {remedy}")


def require_compose():
    if not has_compose():
        lacking("needs `docker compose`: install Docker's client and its Compose plugin. No engine is needed.")


def self_signed(folder):
    """A certificate for 127.0.0.1, and its key."""
    require("openssl", "install OpenSSL")
    key, certificate = folder / "key.pem", folder / "certificate.pem"
    request = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-days", "2", "-subj", "/CN=test"]
    names = ["-addext", "subjectAltName=IP:127.0.0.1"]
    subprocess.run([*request, *names, "-keyout", key, "-out", certificate], check=True, capture_output=True)
    return certificate, key
