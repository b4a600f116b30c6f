"""What Python programs expect: exceptions, threads, fork, pickle, Ctrl-C."""

import json
import os
import pickle
import signal
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pyarrow
import pytest

import deltaic


def batch(id):
    return pyarrow.record_batch({"id": [id]})


def test_errors_are_a_hierarchy_that_pickles(table):
    with pytest.raises(deltaic.NotFoundError):
        deltaic.Table(table.url)
    table.write(batch(1))
    for expected, call in [
        (deltaic.AlreadyExistsError, lambda: table.write(batch(2), mode="create")),
        (deltaic.InvalidDataError, lambda: table.write([{"id": "x"}])),
        (deltaic.InvalidInputError, lambda: table.scan(filter="nope = 1").to_arrow()),
    ]:
        with pytest.raises(deltaic.DeltaError) as raised:
            call()
        assert type(pickle.loads(pickle.dumps(raised.value))) is expected


def test_warnings_go_to_logging(table, caplog):
    table.write([{"id": 1, "empty": None}])
    assert [record.name for record in caplog.records if "empty" in record.message] == ["deltaic"]


@pytest.mark.parametrize("item", [batch, lambda id: {"id": id}])
def test_a_generator_s_own_exception_comes_through_and_nothing_is_committed(table, tmp_path, item):
    def failing():
        yield from map(item, range(10))
        raise ZeroDivisionError

    with pytest.raises(ZeroDivisionError):
        table.write(failing(), max_rows_per_file=1)
    assert not table.exists() and not list(tmp_path.rglob("*.parquet"))


def test_a_generator_stays_on_its_thread_and_may_use_a_table(table, tmp_path, ids):
    threads = set()

    def batches():
        for id in range(5):
            threads.add(threading.get_ident())
            deltaic.write(tmp_path / "other", batch(id))
            yield from deltaic.Table(tmp_path / "other").scan(filter=f"id = {id}")

    table.write(batches())
    assert (ids(table), threads) == ([0, 1, 2, 3, 4], {threading.get_ident()})


def test_threads_share_a_table(table, ids):
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda id: table.write(batch(id)), range(32)))
    assert ids(table) == list(range(32))


@pytest.mark.filterwarnings("ignore:.*fork.*")
def test_a_table_works_after_fork_and_after_pickling(table, ids):
    table.write([{"id": 1}])
    scan = table.scan()
    child = os.fork()
    if child == 0:
        try:
            signal.alarm(60)
            table.write([{"id": id} for id in range(2, 20_000)])
            with pytest.raises(deltaic.InvalidInputError, match="before a fork"):
                scan.to_pylist()
            os._exit(0)
        finally:
            os._exit(1)
    assert os.waitpid(child, 0)[1] == 0
    pickle.loads(pickle.dumps(table)).write([{"id": 0}])
    assert ids(table) == list(range(20_000))


@pytest.fixture
def ctrl_c():
    """A process that a shell starts in the background ignores SIGINT."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


def test_a_waiting_call_releases_the_gil_and_ends_at_ctrl_c(ctrl_c):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        connections = []

        def interrupt():
            connections.append(silent.accept()[0])
            os.kill(os.getpid(), signal.SIGINT)

        threading.Thread(target=interrupt).start()
        endpoint = f"http://127.0.0.1:{silent.getsockname()[1]}"
        with pytest.raises(KeyboardInterrupt):
            deltaic.SharingClient(endpoint=endpoint, token="dummy").shares()
        connections[0].close()


def test_ctrl_c_stops_an_endless_write_and_commits_nothing(table, ctrl_c):
    def endless():
        for id in range(sys.maxsize):
            if id == 100:
                threading.Thread(target=os.kill, args=(os.getpid(), signal.SIGINT)).start()
            yield batch(id)

    with pytest.raises(KeyboardInterrupt):
        table.write(endless())
    assert not table.exists()


def test_importing_needs_no_arrow_library():
    code = "import sys, deltaic; print({'pyarrow', 'polars', 'pandas', 'numpy'} & {*sys.modules})"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


def test_the_command_keeps_its_exit_statuses(table):
    table.write(batch(1))
    for status, arguments in [(0, ["read", table.url]), (1, ["read", "nothing"]), (2, ["reed"])]:
        assert subprocess.call([sys.executable, "-m", "deltaic", *arguments]) == status


@pytest.mark.skipif("DELTAIC_TEST_URL" not in os.environ, reason="needs MinIO: use run-tests")
def test_a_function_supplies_the_credentials(ids):
    options = json.loads(os.environ["DELTAIC_TEST_OPTIONS"])
    keys = options.pop("aws_access_key_id"), options.pop("aws_secret_access_key")
    table = deltaic.Table(
        f"{os.environ['DELTAIC_TEST_URL']}/credentials",
        storage_options=options,
        credentials=lambda: deltaic.Credentials.aws(*keys),
        must_exist=False,
    )
    table.write(batch(1))
    assert ids(table) == [1]
