"""Each message of a real Kafka lands once."""

import json
import signal
import time
from random import Random
from urllib.error import HTTPError
from urllib.request import urlopen

import pytest
from confluent_kafka import TopicPartition
from confluent_kafka.admin import NewPartitions
from harness import kafka as server
from harness.command import Deltaic
from harness.process import free_port, is_listening

QUICK = ["--follow", "--interval=50ms"]
QUICK += [f"--kafka={name}" for name in ("session.timeout.ms=2000", "heartbeat.interval.ms=200")]
QUICK += ["--kafka=topic.metadata.refresh.interval.ms=500"]


def values(first, end):
    return [json.dumps({"id": id}) for id in range(first, end)]


def spread(kafka, topic, first, end, partitions=3):
    """In transactions, each after one that is aborted."""
    producer = kafka.producer(transactional_id=topic)
    producer.init_transactions(60)
    for start in range(first, end, 500):
        for ids, is_kept in (range(-9, 0), False), (range(start, min(start + 500, end)), True):
            producer.begin_transaction()
            for id in ids:
                producer.produce(topic, json.dumps({"id": id}), partition=id % partitions)
            producer.flush(60)
            (producer.commit_transaction if is_kept else producer.abort_transaction)(60)


def wait_until(holds):
    deadline = time.monotonic() + 60
    while not holds():
        assert time.monotonic() < deadline
        time.sleep(0.05)


@pytest.fixture
def table(tmp_path):
    return str(tmp_path / "table")


def test_a_hundred_kills_leave_each_committed_message_once(kafka, minio):
    deltaic, table, topic = Deltaic(minio.options), minio.new_table(), kafka.new_topic()
    spread(kafka, topic, 0, 6000)
    ingest, random = ["ingest", table, kafka.address(topic), "--writer-id=w"], Random(1)
    for _ in range(100):
        with deltaic.running(*ingest, f"--rows-per-commit={random.randint(1, 5)}") as process:
            time.sleep(random.uniform(0.05, 0.6))
            assert process.poll() is None, process.communicate()[1]
    assert 100 < len(deltaic.ids(table)) < 6000
    deltaic(*ingest)
    assert deltaic.ids(table) == list(range(6000))
    assert deltaic.report(*ingest)["commits"] == 0


def test_processes_join_pause_and_leave_while_the_broker_restarts_and_grows(kafka, minio):
    deltaic, table, topic = Deltaic(minio.options), minio.new_table(), kafka.new_topic()
    ingest = ["ingest", table, kafka.address(topic), "--writer-id=w", *QUICK]
    port = free_port()
    slow = [*ingest[:5], "--interval=3s", *ingest[6:]]

    def is_healthy():
        try:
            return urlopen(f"http://127.0.0.1:{port}/health").status == 200
        except HTTPError:
            return False

    with deltaic.running(*ingest, f"--metrics=127.0.0.1:{port}") as first:
        spread(kafka, topic, 0, 1000)
        deltaic.wait_for_rows(table, 1000, first)
        with deltaic.running(*slow) as second:
            time.sleep(2)
            # The second holds messages as it is paused, and commits them after the first has.
            spread(kafka, topic, 1000, 2000)
            second.send_signal(signal.SIGSTOP)
            deltaic.wait_for_rows(table, 2000, first)
            second.send_signal(signal.SIGCONT)

            kafka.kill()
            wait_until(lambda: not is_healthy())
            kafka.start()
            kafka.admin.create_partitions([NewPartitions(topic, 5)])[topic].result(60)
            spread(kafka, topic, 2000, 3000, partitions=5)
            deltaic.wait_for_rows(table, 3000, first, second)
            second.terminate()
            assert second.wait(30) == 0
        spread(kafka, topic, 3000, 4000, partitions=5)
        deltaic.wait_for_rows(table, 4000, first)
        wait_until(is_healthy)
        metrics = f"http://127.0.0.1:{port}/metrics"
        wait_until(lambda: "\ndeltaic_source_lag 0\n" in urlopen(metrics).read().decode())
    assert deltaic.ids(table) == list(range(4000))


def test_a_stop_while_the_group_waits_for_a_killed_process_says_so(kafka, table):
    deltaic, topic, port = Deltaic(), kafka.new_topic(1), free_port()
    ingest = ["ingest", table, kafka.address(topic), "--writer-id=w", "--follow"]
    ingest += ["--interval=50ms", "--kafka=session.timeout.ms=120000"]
    kafka.send(topic, values(0, 2))
    with deltaic.running(*ingest) as killed:
        deltaic.wait_for_rows(table, 2, killed)

    with deltaic.running(*ingest, f"--metrics=127.0.0.1:{port}") as restarted:
        wait_until(lambda: is_listening(port))
        restarted.terminate()
        assert "had not yet shared out" in restarted.communicate(timeout=30)[1]


def test_it_goes_on_from_the_offsets_of_kafka_delta_ingest_and_keeps_topics_apart(kafka, table):
    deltaic, one, other = Deltaic(), kafka.new_topic(1), kafka.new_topic(1)
    kafka.send(one, values(0, 5))
    kafka.send(other, values(5, 8))
    deltaic.write(table, [{"id": id} for id in range(3)], "--writer-id=app-0", "--epoch=2")
    both = ["ingest", table, kafka.address(one, other), "--writer-id=app"]
    assert "which topic" in deltaic.refusal(*both)
    deltaic("ingest", table, kafka.address(one), "--writer-id=app")
    assert deltaic.write(table, [], "--writer-id=app-0", "--epoch=4")["skipped"]
    deltaic("ingest", table, kafka.address(other), "--writer-id=app")
    kafka.send(one, values(8, 9))
    spread(kafka, other, 9, 10, partitions=1)
    deltaic(*both)
    assert deltaic.ids(table) == list(range(10))


def test_offsets_that_have_expired_or_gone_back_are_errors(kafka, table):
    deltaic, topic = Deltaic(), kafka.new_topic(1)
    ingest = ["ingest", table, kafka.address(topic), "--writer-id=w"]
    kafka.send(topic, values(0, 2))
    deltaic(*ingest)
    kafka.send(topic, values(2, 6))
    for done in kafka.admin.delete_records([TopicPartition(topic, 0, 4)]).values():
        done.result(60)
    assert "offsets 2 to 3" in deltaic.refusal(*ingest)
    deltaic(*ingest, "--kafka=auto.offset.reset=earliest")
    assert deltaic.ids(table) == [0, 1, 4, 5]

    kafka.admin.delete_topics([topic])[topic].result(60)
    wait_until(lambda: topic not in kafka.admin.list_topics(timeout=10).topics)
    assert "has no topic" in deltaic.refusal(*ingest)
    kafka.send(kafka.new_topic(1, topic), values(0, 1))
    assert "gone back" in deltaic.refusal(*ingest)


@pytest.mark.parametrize("start, first", [("latest", 4), ("3", 3), ("1970-01-01T00:00:02Z", 2)])
def test_only_a_new_writer_begins_at_the_start(kafka, table, start, first):
    deltaic, topic = Deltaic(), kafka.new_topic(1)
    for id in range(4):
        kafka.send(topic, [json.dumps({"id": id, "p": 0})], timestamp=id * 1000 + 1)
    ingest = ["ingest", table, kafka.address(topic), "--writer-id=w", f"--start={start}"]
    deltaic(*ingest, "--partition-by=p")
    kafka.send(topic, [json.dumps({"id": 4, "p": 0})])
    deltaic(*ingest, "--partition-by=p")
    assert deltaic.ids(table) == list(range(first, 5))
    assert deltaic.report("describe", table)["partition_columns"] == ["p"]


def test_tls_and_sasl(kafka, table, tmp_path):
    deltaic, topic, settings = Deltaic(), kafka.new_topic(), tmp_path / "kafka.properties"
    kafka.send(topic, values(0, 2))
    lines = ["security.protocol=SASL_SSL", "sasl.mechanism=SCRAM-SHA-512"]
    settings.write_text("\n".join([*lines, f"sasl.username={server.USER}"]))
    address = f"kafka://127.0.0.1:{kafka.secure_port}/{topic}"
    ingest = ["ingest", table, address, "--writer-id=w", f"--kafka-config={settings}"]
    trust = f"--kafka=ssl.ca.location={kafka.certificate}"
    password = f"--kafka=sasl.password={server.PASSWORD}"
    assert "certificate" in deltaic.refusal(*ingest, password)
    message = deltaic.refusal(*ingest, trust, "--kafka=sasl.password=hidden")
    assert "uthentication" in message and "hidden" not in message
    deltaic(*ingest, trust, password)
    assert deltaic.ids(table) == [0, 1]
