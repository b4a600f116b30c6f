"""JSON, Avro and Protobuf, as their own libraries write them, and what is none of these."""

import base64
import gzip
import io
import json
from datetime import UTC, date, datetime
from decimal import Decimal
from pathlib import Path

import fastavro
import pytest
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory, timestamp_pb2
from harness.command import Deltaic
from harness.registry import Registry

CAPTURE = Path(__file__).parents[3] / "crates/deltaic/tests/debezium"


@pytest.fixture
def land(kafka, tmp_path):
    """Sends messages to one partition and ingests them. Gives the table's rows, and the rejects."""
    table, rejects, topic = str(tmp_path / "t"), tmp_path / "rejects", kafka.new_topic(1)

    def run(values, *flags, **message):
        kafka.send(topic, values, **message)
        ingest = ["ingest", table, kafka.address(topic), "--writer-id=w", f"--rejects={rejects}"]
        Deltaic()(*ingest, "--evolve", *flags)
        lines = rejects.read_text().splitlines() if rejects.exists() else []
        return Deltaic().read(table), {line["offset"]: line for line in map(json.loads, lines)}

    return run


def test_a_bad_message_is_rejected_with_its_bytes_and_offset(land):
    bad = [b"\xff\xfe", b"\0\0\0\0\7x", b'{"id": "x"}', b'{"id": 5}{"id": 6}', b'{"id": 7,\n']
    rows, rejects = land([b'{\n "id": 1\n}', None, *bad, b'{"id": 2}'], "--schema=id INT")
    assert rows == [{"id": 1}, {"id": 2}]
    assert sorted(rejects) == [2, 3, 4, 5, 6]
    assert [base64.b64decode(rejects[offset]["base64"]) for offset in (2, 3)] == bad[:2]
    assert "registry" in rejects[3]["reason"]


def test_the_parts_of_a_message_become_columns(land):
    flag = "--kafka-columns=key,headers,partition,offset,timestamp"
    headers = [("a", b"1"), ("b", b"\xff"), ("a", None)]
    rows, _ = land(['{"id": 1}'], flag, key=b"k", headers=headers, timestamp=1500)
    assert rows == [
        {
            "id": 1,
            "_kafka_key": "k",
            "_kafka_headers": '{"a":["1",null],"b":"base64:/w=="}',
            "_kafka_partition": 0,
            "_kafka_offset": 0,
            "_kafka_timestamp": "1970-01-01T00:00:01.500Z",
        }
    ]


def record(name, **fields):
    fields = [{"name": field, "type": type} for field, type in fields.items()]
    return {"type": "record", "name": name, "namespace": "shop", "fields": fields}


def avro(schema, row):
    out = io.BytesIO()
    fastavro.schemaless_writer(out, schema, row)
    return out.getvalue()


PLACE = record("Place", city="string")
ORDER = {
    "id": "long",
    "price": {"type": "bytes", "logicalType": "decimal", "precision": 9, "scale": 2},
    "at": {"type": "long", "logicalType": "timestamp-millis"},
    "day": {"type": "int", "connect.name": "io.debezium.time.Date"},
    "state": {"type": "enum", "name": "State", "symbols": ["NEW", "PAID"]},
    "tags": {"type": "map", "values": "int"},
}
ROW = {"id": 1, "price": Decimal("1.50"), "at": datetime(2025, 1, 2, tzinfo=UTC), "day": 1}
ROW |= {"state": "PAID", "tags": {"a": 1}}
LANDED = ROW | {"price": 1.5, "at": "2025-01-02T00:00:00Z", "day": str(date(1970, 1, 2))}


def test_avro_by_a_registry_that_is_down_at_first(land, serve):
    registry = Registry(authorization="Basic " + base64.b64encode(b"me:pw").decode(), outages=3)
    first = registry.add(json.dumps(record("Order", **ORDER)))
    named = json.dumps(record("Order", **ORDER, place=["null", "Place"]))
    second = registry.add(named, references={"shop.Place": json.dumps(PLACE)})
    old = avro(record("Order", **ORDER), ROW)
    new = avro(
        record("Order", **ORDER, place=["null", PLACE]), ROW | {"id": 2, "place": {"city": "Oslo"}}
    )
    messages = [first + old, first + old[:-2], second + new, b"\0\0\0\0\x09" + old]
    url = serve(registry).replace("//", "//me:pw@")
    rows, rejects = land(messages, f"--registry={url}")
    assert rows == [LANDED | {"place": None}, LANDED | {"id": 2, "place": {"city": "Oslo"}}]
    assert sorted(rejects) == [1, 3] and "no schema 9" in rejects[3]["reason"]


def test_avro_by_a_file(land, tmp_path):
    schema, path = record("Order", **ORDER), tmp_path / "order.avsc"
    path.write_text(json.dumps(schema))
    assert land([avro(schema, ROW)], f"--message-schema={path}") == ([LANDED], {})


PROTO = """
syntax = "proto3";
import "google/protobuf/timestamp.proto";
message Other { string name = 1; }
message Order {
  int64 id = 1;
  string note = 2;
  repeated Other others = 3;
  google.protobuf.Timestamp at = 4;
}
"""


def order_class():
    """What protoc makes of `PROTO`."""
    kinds, pool = descriptor_pb2.FieldDescriptorProto, descriptor_pool.DescriptorPool()
    pool.AddSerializedFile(timestamp_pb2.DESCRIPTOR.serialized_pb)
    imports = [timestamp_pb2.DESCRIPTOR.name]
    file = descriptor_pb2.FileDescriptorProto(name="o.proto", syntax="proto3", dependency=imports)
    file.message_type.add(name="Other").field.add(name="name", number=1, type=kinds.TYPE_STRING)
    add = file.message_type.add(name="Order").field.add
    add(name="id", number=1, type=kinds.TYPE_INT64)
    add(name="note", number=2, type=kinds.TYPE_STRING)
    add(name="others", number=3, type_name=".Other", label=kinds.LABEL_REPEATED)
    add(name="at", number=4, type_name=".google.protobuf.Timestamp")
    pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("Order"))


@pytest.mark.parametrize("by_registry", [True, False])
def test_protobuf(land, serve, tmp_path, by_registry):
    order, registry, path = order_class(), Registry(), tmp_path / "order.proto"
    path.write_text(PROTO)
    # One place follows, and it is 1: both in zigzag form.
    frame = registry.add(PROTO, "PROTOBUF") + b"\2\2" if by_registry else b""
    flag = f"--registry={serve(registry)}" if by_registry else f"--message-schema={path}#Order"
    orders = [order(id=1, others=[{"name": "x"}], at={"seconds": 1}), order(id=2, note="n")]
    messages = [frame + own.SerializeToString() for own in orders] + [frame + b"\x12\x09"]
    rows, rejects = land(messages, flag)
    assert rows == [
        {"id": 1, "note": "", "others": [{"name": "x"}], "at": "1970-01-01T00:00:01Z"},
        {"id": 2, "note": "n", "others": [], "at": None},
    ]
    assert list(rejects) == [2]


def test_a_tombstone_deletes_where_no_change_does(land):
    land(['{"id": 1}', '{"id": 2}'], "--key=id")
    assert land([None], "--key=id", key='{"id": 1}') == ([{"id": 2}], {})


def test_debezium_through_kafka_gives_the_rows_of_postgresql(kafka, tmp_path):
    table, topic, producer = str(tmp_path / "t"), kafka.new_topic(), kafka.producer()
    for line in gzip.decompress((CAPTURE / "churn.schema.ndjson.gz").read_bytes()).splitlines():
        if change := (json.loads(line) or {}).get("payload"):
            key = json.dumps({"id": (change["after"] or change["before"] or {}).get("id")})
        producer.produce(topic, line if change else None, key)
    producer.flush(60)
    flags = ["--writer-id=w", "--key=id", "--order-by=source.lsn", "--rows-per-commit=100"]
    Deltaic()("ingest", table, kafka.address(topic), *flags)
    found = Deltaic()("read", table, "--format=csv").splitlines()
    assert sorted(found) == sorted((CAPTURE / "churn.csv").read_text().splitlines())
