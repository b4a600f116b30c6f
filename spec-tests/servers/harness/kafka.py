"""One Kafka broker, with a plain listener and one for TLS and SASL."""

import subprocess
import uuid
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from confluent_kafka import Producer
from confluent_kafka.admin import AdminClient, NewTopic

from .install import CACHE
from .process import free_port, is_listening, java, running
from .web import self_signed

USER, PASSWORD = "test", "testsecret"
JARS = f"{CACHE}/kafka/lib/*"

SETTINGS = """
process.roles=broker,controller
node.id=1
controller.quorum.voters=1@127.0.0.1:{controller}
controller.listener.names=CONTROLLER
listeners=PLAINTEXT://127.0.0.1:{plain},SASL_SSL://127.0.0.1:{secure},CONTROLLER://127.0.0.1:{controller}
listener.security.protocol.map=PLAINTEXT:PLAINTEXT,SASL_SSL:SASL_SSL,CONTROLLER:PLAINTEXT
sasl.enabled.mechanisms=SCRAM-SHA-512
listener.name.sasl_ssl.scram-sha-512.sasl.jaas.config=org.apache.kafka.common.security.scram.ScramLoginModule required;
ssl.keystore.type=PEM
ssl.keystore.location=keystore.pem
log.dirs=data
auto.create.topics.enable=false
offsets.topic.replication.factor=1
offsets.topic.num.partitions=1
transaction.state.log.replication.factor=1
transaction.state.log.min.isr=1
transaction.state.log.num.partitions=1
group.initial.rebalance.delay.ms=0
group.min.session.timeout.ms=1000
broker.session.timeout.ms=3000
broker.heartbeat.interval.ms=500
"""  # noqa: E501


class Kafka:
    def __init__(self, directory: Path) -> None:
        self.directory, self.server = directory, ExitStack()
        self.port, self.secure_port = free_port(), free_port()
        self.brokers = f"127.0.0.1:{self.port}"
        self.certificate, _ = self_signed(directory)
        keys = (directory / "key.pem").read_text() + self.certificate.read_text()
        (directory / "keystore.pem").write_text(keys)
        ports = {"plain": self.port, "secure": self.secure_port, "controller": free_port()}
        (directory / "kafka.properties").write_text(SETTINGS.format(**ports))
        user = f"SCRAM-SHA-512=[name={USER},password={PASSWORD}]"
        arguments = ["format", "-t", "MkU3OEVBNTcwNTJENDM2Qg", "-c", "kafka.properties"]
        command = java(directory, JARS, "kafka.tools.StorageTool", *arguments, "--add-scram", user)
        subprocess.run(command, cwd=directory, check=True, capture_output=True)

    def start(self) -> None:
        command = java(self.directory, JARS, "kafka.Kafka", "kafka.properties")
        self.server.enter_context(
            running(command, self.directory, lambda _: is_listening(self.port))
        )
        self.admin = AdminClient({"bootstrap.servers": self.brokers, "log_level": 0})

    def kill(self) -> None:
        self.server.close()

    def new_topic(self, partitions: int = 3, name: str | None = None) -> str:
        name = name or uuid.uuid4().hex
        self.admin.create_topics([NewTopic(name, partitions)])[name].result(60)
        return name

    def address(self, *topics: str) -> str:
        return f"kafka://{self.brokers}/{','.join(topics)}"

    def producer(self, **settings: Any) -> Producer:
        own = {"bootstrap.servers": self.brokers, "enable.idempotence": True, "log_level": 0}
        return Producer(own | {name.replace("_", "."): value for name, value in settings.items()})

    def send(self, topic: str, values: Iterable[bytes | str | None], **message: Any) -> None:
        producer = self.producer()
        for value in values:
            producer.produce(topic, value, **message)
        assert producer.flush(60) == 0


@contextmanager
def start(directory: Path) -> Iterator[Kafka]:
    kafka = Kafka(directory)
    with kafka.server:
        kafka.start()
        yield kafka
