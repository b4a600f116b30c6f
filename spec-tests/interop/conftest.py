"""One process of each peer and one deltaic binary serve the whole run."""

from pathlib import Path

import pytest

from peers.apart import Apart, SqlPeer, running
from peers.deltaic import Deltaic
from peers.readers import READERS
from peers.spark import Spark
from peers.trino import running_trino


@pytest.fixture(scope="session")
def spark():
    return Spark()


@pytest.fixture(scope="session")
def trino(tmp_path_factory):
    with running_trino(tmp_path_factory.mktemp("trino")) as server:
        yield server


@pytest.fixture(scope="session")
def old_spark(tmp_path_factory):
    with running("old_spark", tmp_path_factory.getbasetemp()) as process:
        yield SqlPeer(process)


@pytest.fixture(scope="session")
def clickhouse(tmp_path_factory):
    with running("clickhouse", tmp_path_factory.getbasetemp()) as process:
        yield SqlPeer(process)


@pytest.fixture(scope="session")
def fastparquet(tmp_path_factory):
    with running("fastparquet", tmp_path_factory.getbasetemp()) as process:
        yield Apart(process)


@pytest.fixture(scope="session")
def deltaic():
    return Deltaic()


@pytest.fixture
def table(tmp_path) -> Path:
    return tmp_path / "table"


@pytest.fixture(params=["spark", *READERS])
def read_with_peer(request):
    """Each of the four peers in turn, as a function from a table to its rows."""
    if request.param == "spark":
        return request.getfixturevalue("spark").read
    return READERS[request.param]


@pytest.fixture(params=["deltaic", "spark"], ids=["deltaic-first", "spark-first"])
def engines(request, deltaic, spark):
    """Both engines, in either order."""
    return (deltaic, spark) if request.param == "deltaic" else (spark, deltaic)
