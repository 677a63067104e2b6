"""The broker as a Java process of our own."""

import base64
import signal
import socket
import subprocess
import time
import uuid
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Self

from ops.broker.jars import kafka_jars
from ops.broker.properties import SERVER, read_properties
from ops.loopback import HOST, free_port

START_SECONDS = 120
STOP_SECONDS = 60
QUICK_COMPILER = "-XX:TieredStopAtLevel=1"  # for a short life, Java's optimising compiler costs more than it saves


def new_cluster_id() -> str:
    return base64.urlsafe_b64encode(uuid.uuid4().bytes).decode().rstrip("=")


class JavaBroker:
    """One node with its storage in `folder`. It can be stopped and started again on the same ports and storage.

    `listeners` maps the names of further listeners to their protocols, such as {"SECURE": "SASL_SSL"};
    `addresses` then has an entry for each. `format_arguments` go to Kafka's storage tool, such as --add-scram.
    `plugins` is a folder of further classes.
    """

    def __init__(
        self,
        folder: Path,
        port: int | None = None,
        properties: Mapping[str, str] | None = None,
        listeners: Mapping[str, str] | None = None,
        format_arguments: Sequence[str] = (),
        *,
        version: str | None = None,
        cluster_id: str | None = None,
        java_options: Sequence[str] = ("-Xmx512m",),
        plugins: Path | None = None,
    ) -> None:
        protocols = {"PLAINTEXT": "PLAINTEXT", "CONTROLLER": "PLAINTEXT", **(listeners or {})}
        self._ports = {name: free_port() for name in protocols} | ({"PLAINTEXT": port} if port else {})
        self.addresses = {name: f"{HOST}:{number}" for name, number in self._ports.items()}
        self.address = self.addresses["PLAINTEXT"]
        self.storage = folder / "storage"
        self.log = folder / "broker.log"
        self.process: subprocess.Popen[bytes] | None = None
        classes = f"{kafka_jars(version)}/*" + (f":{plugins}" if plugins else "")
        self._java = ["java", *java_options, "-XX:+UseSerialGC", "-cp", classes]
        self._config = folder / "server.properties"
        self._format_arguments = [f"--cluster-id={cluster_id or new_cluster_id()}", *format_arguments]

        urls = ",".join(f"{name}://{address}" for name, address in self.addresses.items())
        placement = {
            "listeners": urls,
            "advertised.listeners": urls,
            "listener.security.protocol.map": ",".join(f"{name}:{kind}" for name, kind in protocols.items()),
            "controller.quorum.voters": f"1@{self.addresses['CONTROLLER']}",
            "log.dirs": str(self.storage),
        }
        self.properties = read_properties(SERVER) | placement | dict(properties or {})
        folder.mkdir(parents=True, exist_ok=True)

    def start(self) -> None:
        """Start with `properties` as they are now, and return once the broker takes clients."""
        self._config.write_text("".join(f"{key}={value}\n" for key, value in self.properties.items()))
        socket.create_server((HOST, self._ports["PLAINTEXT"])).close()  # a taken port fails here, and plainly
        if not self.storage.exists():
            self._format()
        with self.log.open("wb") as log:
            self.process = subprocess.Popen([*self._java, "kafka.Kafka", str(self._config)], stdout=log, stderr=log)
        deadline = time.monotonic() + START_SECONDS
        while b"Kafka Server started" not in self.log.read_bytes():
            if self.process.poll() is not None or time.monotonic() > deadline:
                self.kill()
                raise RuntimeError(f"The broker did not start. Its log ends:\n{self.log.read_text()[-3000:]}")
            time.sleep(0.1)

    def stop(self) -> None:
        """Shut down in good order."""
        if self.process:
            self.process.terminate()
            self.process.wait(STOP_SECONDS)

    def kill(self) -> None:
        """Crash."""
        if self.process:
            self.process.kill()
            self.process.wait()

    def pause(self) -> None:
        """Freeze, as in a long garbage collection: connections are still accepted, and nothing answers."""
        self.process.send_signal(signal.SIGSTOP)

    def resume(self) -> None:
        self.process.send_signal(signal.SIGCONT)

    def restart(self) -> None:
        self.stop()
        self.start()

    def __enter__(self) -> Self:
        try:
            self.start()
        except BaseException:
            self.kill()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()  # the storage is not used again

    def _format(self) -> None:
        arguments = ["format", f"--config={self._config}", *self._format_arguments]
        tool = subprocess.run([*self._java, "kafka.tools.StorageTool", *arguments], capture_output=True, text=True)
        if tool.returncode:
            raise RuntimeError(f"The broker's storage could not be formatted:\n{tool.stdout}{tool.stderr[-3000:]}")
