"""`make broker`."""

import signal
import socket
import subprocess
import sys

import pytest
from confluent_kafka.admin import AdminClient

from ops.loopback import HOST, free_port


@pytest.mark.usefixtures("brokers")  # for its verdict on whether a broker can run here
def test_the_foreground_broker_serves_on_its_port_until_it_is_stopped(pytestconfig):
    port = free_port()
    command = [sys.executable, "-m", "ops.broker", "--port", str(port)]
    with subprocess.Popen(command, cwd=pytestconfig.rootpath, stdout=subprocess.PIPE, text=True) as broker:
        try:
            assert f"ready on {HOST}:{port}" in broker.stdout.readline()
            assert AdminClient({"bootstrap.servers": f"{HOST}:{port}"}).list_topics(timeout=30).topics == {}
        finally:
            broker.send_signal(signal.SIGTERM)
    assert broker.returncode == 0
    socket.create_server((HOST, port)).close()  # the port is free again
