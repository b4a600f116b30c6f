"""AWS Glue, played by moto, with the tables in MinIO."""

import uuid

import pytest
from harness.command import Deltaic, rows
from harness.minio import client
from harness.web import forward, json_reply


@pytest.fixture
def register(glue):
    """A function that puts a table into a new database, and gives its name."""

    def register(parameters, **storage):
        catalog, database = client(glue, "glue"), f"db{uuid.uuid4().hex}"
        catalog.create_database(DatabaseInput={"Name": database})
        table = {"Name": "orders", "Parameters": parameters, "StorageDescriptor": storage}
        catalog.create_table(DatabaseName=database, TableInput=table)
        return f"glue://{database}.orders"

    return register


def test_a_table_is_written_and_read_by_its_name(glue, minio, register):
    deltaic, location = Deltaic(minio.options | {"glue_endpoint": glue}), minio.new_table()
    by_athena = register({"table_type": "DELTA"}, Location=location)
    by_spark = register(
        {"spark.sql.sources.provider": "delta"},
        Location=f"{minio.root}/elsewhere-__PLACEHOLDER__",
        SerdeInfo={"Parameters": {"path": location}},
    )
    deltaic.write(by_athena, rows(1))
    deltaic.write(by_spark, rows(2))
    assert deltaic.read(by_athena) == deltaic.read(location) == rows(1, 2)


def test_a_missing_table_and_another_format_are_refused(glue, minio, register):
    deltaic = Deltaic(minio.options, {"AWS_ENDPOINT_URL_GLUE": glue})
    iceberg = register({"table_type": "ICEBERG"}, Location=minio.new_table())
    assert "`ICEBERG`, not Delta" in deltaic.refused_write(iceberg)
    assert "no such table" in deltaic.refusal("read", iceberg + "2")


def test_a_throttled_call_is_signed_and_sent_again(glue, minio, register, serve):
    calls = []

    def throttle(request):
        calls.append(request.headers["authorization"])
        if len(calls) == 1:
            return json_reply({"__type": "ThrottlingException"}, 400)
        return forward(request, glue)

    table = register({"table_type": "DELTA"}, Location=minio.new_table())
    Deltaic(minio.options | {"glue_endpoint": serve(throttle)}).write(table, rows(1))
    assert len(calls) == 2 and all("/us-east-1/glue/aws4_request" in call for call in calls)


@pytest.mark.parametrize("location", ["dbfs:/mnt/t", "hdfs:/t", "t", "{absent}", "file:{absent}"])
def test_a_location_on_another_machine_is_not_made_here(
    glue, minio, register, tmp_path, monkeypatch, location
):
    """Databricks registers `dbfs:` paths: see its "Use AWS Glue Data Catalog as a metastore"."""
    monkeypatch.chdir(tmp_path)
    table = register({"table_type": "DELTA"}, Location=location.format(absent=tmp_path / "t"))
    assert "URL" in Deltaic(minio.options | {"glue_endpoint": glue}).refused_write(table)
    assert not list(tmp_path.iterdir())


def test_a_table_of_manifests_stands_for_the_table_that_they_list(glue, minio, register):
    """See "Presto, Trino, and Athena to Delta Lake integration using manifests"."""
    deltaic, location = Deltaic(minio.options | {"glue_endpoint": glue}), minio.new_table()
    symlink = {"InputFormat": "org.apache.hadoop.hive.ql.io.SymlinkTextInputFormat"}
    for id, parameters in enumerate([{}, {"table_type": "DELTA"}]):
        table = register(parameters, Location=f"{location}/_symlink_format_manifest/", **symlink)
        deltaic.write(table, rows(id))
    assert deltaic.read(location) == rows(0, 1)
    elsewhere = register({"table_type": "DELTA"}, Location=minio.new_table(), **symlink)
    assert "only lists of this table's files" in deltaic.refused_write(elsewhere)
