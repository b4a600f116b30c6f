"""One fixture for each server, started when a test first needs it."""

from collections.abc import Iterator
from contextlib import ExitStack

import pytest
from harness import azurite as azurite_server
from harness import gcs as gcs_server
from harness import glue as glue_server
from harness import hdfs as hdfs_server
from harness import kafka as kafka_server
from harness import minio as minio_server
from harness import unity as unity_server
from harness.command import Deltaic
from harness.process import isolate_environment
from harness.store import Store
from harness.web import Handler, serving


@pytest.fixture(scope="session", autouse=True)
def _isolated(tmp_path_factory: pytest.TempPathFactory) -> None:
    isolate_environment(tmp_path_factory.mktemp("home"))


@pytest.fixture(scope="session")
def minio(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Store]:
    with minio_server.start(tmp_path_factory.mktemp("minio")) as store:
        yield store


@pytest.fixture(scope="session")
def gcs(minio: Store) -> Iterator[Store]:
    with gcs_server.start(minio) as store:
        yield store


@pytest.fixture(scope="session")
def azurite(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Store]:
    with azurite_server.start(tmp_path_factory.mktemp("azurite")) as store:
        yield store


@pytest.fixture(scope="session")
def hdfs(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Store]:
    with hdfs_server.start(tmp_path_factory.mktemp("hdfs")) as store:
        yield store


@pytest.fixture(scope="session")
def glue(tmp_path_factory: pytest.TempPathFactory) -> Iterator[str]:
    with glue_server.start(tmp_path_factory.mktemp("glue")) as endpoint:
        yield endpoint


@pytest.fixture(scope="session")
def unity(tmp_path_factory: pytest.TempPathFactory, minio: Store) -> Iterator[unity_server.Unity]:
    with unity_server.start(tmp_path_factory.mktemp("unity"), minio) as catalog:
        yield catalog


@pytest.fixture(scope="session")
def kafka(tmp_path_factory: pytest.TempPathFactory) -> Iterator[kafka_server.Kafka]:
    if "no Kafka client" in Deltaic().refusal("ingest", "unused", "kafka://"):
        pytest.skip("the command was built without the feature `kafka`")
    with kafka_server.start(tmp_path_factory.mktemp("kafka")) as broker:
        yield broker


@pytest.fixture(params=["minio", "azurite", "gcs", "hdfs"])
def store(request: pytest.FixtureRequest) -> Store:
    """Each store in turn."""
    found: Store = request.getfixturevalue(request.param)
    return found


@pytest.fixture
def serve() -> Iterator[object]:
    """A function that serves a handler until the test ends, and gives its URL."""
    with ExitStack() as stack:

        def start(handler: Handler) -> str:
            return stack.enter_context(serving(handler))

        yield start
