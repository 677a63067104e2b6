"""Real Apache Kafka for the integration tests."""

from contextlib import ExitStack

import pytest

from ops.broker.container import ContainerBroker, docker_engine_runs
from ops.broker.jars import kafka_jars
from ops.broker.java import QUICK_COMPILER, JavaBroker
from ops.broker.properties import QUICK, read_properties
from ops.loopback import MissingToolError
from tests.tools import lacking

JAVA_OPTIONS = ("-Xmx512m", QUICK_COMPILER)


@pytest.fixture(scope="session")
def brokers(tmp_path_factory):
    """The address of a broker that all tests share. Give each model a name of its own."""
    properties = read_properties(QUICK)
    try:
        if docker_engine_runs():
            broker = ContainerBroker(properties=properties)
        else:
            broker = JavaBroker(tmp_path_factory.mktemp("broker"), properties=properties, java_options=JAVA_OPTIONS)
    except MissingToolError as error:
        lacking(f"{error} Or start a Docker engine.")
    with broker:
        yield broker.address


@pytest.fixture(scope="session")
def jars():
    """For the tests that run Kafka on Java, with or without Docker."""
    try:
        return kafka_jars()
    except MissingToolError as error:
        lacking(str(error))


@pytest.fixture
def private_broker(tmp_path_factory):
    """Starts brokers that one test may configure, restart and kill. It takes JavaBroker's options."""
    with ExitStack() as running:

        def start(properties=None, **options):
            properties = read_properties(QUICK) | (properties or {})
            folder = tmp_path_factory.mktemp("broker")
            try:
                broker = JavaBroker(folder, properties=properties, java_options=JAVA_OPTIONS, **options)
            except MissingToolError as error:
                lacking(str(error))
            return running.enter_context(broker)

        yield start
