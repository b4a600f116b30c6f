"""Through a proxy that misreports commits, each batch lands once and is reported truthfully."""

import base64
import random
import re
import threading
import time

import pytest
from harness.command import Deltaic, rows
from harness.minio import BUCKET, client, create_public_bucket
from harness.web import forward, xml_error

LIES = ["stores then 500", "stores then drops", "stores then stalls", "409 without storing"]


def is_commit(request):
    return request.method == "PUT" and re.search(r"/_delta_log/\d{20}\.json$", request.path)


class Liar:
    """Spoils the first put of each commit, with the next of `lies`."""

    def __init__(self, minio, lies):
        self.endpoint, self.lies, self.seen = minio.endpoint, lies, set()

    def __call__(self, request):
        if not is_commit(request) or request.body in self.seen:
            return forward(request, self.endpoint)
        lie = self.lies[len(self.seen) % len(self.lies)]
        self.seen.add(request.body)
        if lie == "409 without storing":
            return xml_error(409, "ConditionalRequestConflict")
        if lie == "stalls then stores":
            threading.Timer(2.5, forward, (request, self.endpoint)).start()
        else:
            forward(request, self.endpoint)
        if "stalls" in lie:
            time.sleep(3)
        return xml_error(500, "InternalError") if lie == "stores then 500" else None


def through(minio, endpoint, **options):
    return Deltaic(minio.options | {"aws_endpoint": endpoint} | options)


@pytest.mark.parametrize("lie", [*LIES, "stalls then stores"])
def test_a_misreported_commit_lands_once(minio, serve, lie):
    liar, table = Liar(minio, [lie]), minio.new_table()
    deltaic = through(minio, serve(liar), timeout="2s")
    for batch in range(2):
        assert deltaic.write(table, rows(batch))["version"] == batch
    assert len(liar.seen) == 2
    assert (deltaic.version(table), deltaic.read(table)) == (1, rows(0, 1))


def test_racing_writers_behind_a_liar(minio, serve):
    table = minio.new_table()
    deltaic = through(minio, serve(Liar(minio, LIES)))
    assert deltaic.race(table, 4, 4) == list(range(16))
    assert deltaic.read(table) == rows(*range(16))


def test_an_outcome_that_cannot_be_learned_is_reported_as_unknown(minio, serve):
    committed = threading.Event()

    def dies_after_the_commit(request):
        reply = None if committed.is_set() else forward(request, minio.endpoint)
        if is_commit(request):
            committed.set()
            return None
        return reply

    direct, table = Deltaic(minio.options), minio.new_table()
    direct.write(table, rows(0))
    epoch = ["--writer-id=job", "--epoch=1"]
    deltaic = through(minio, serve(dies_after_the_commit), max_retries="0")
    assert "may or may not" in deltaic.refused_write(table, *epoch, status=4)
    direct.write(table, rows(-1), *epoch)
    assert direct.read(table) == rows(-1, 0)


@pytest.mark.parametrize("store_is", ["ignoring", "refusing"])
def test_a_store_without_the_conditional_put_is_refused(minio, serve, store_is):
    commits = []

    def old_store(request):
        commits.extend([request] if is_commit(request) else [])
        if store_is == "refusing" and "if-none-match" in request.headers:
            return xml_error(501, "NotImplemented")
        request.headers.pop("if-none-match", None)
        return forward(request, minio.endpoint)

    create_public_bucket(minio, store_is)
    options = {"aws_endpoint": serve(old_store), "aws_skip_signature": "true", "max_retries": "0"}
    assert "conditional put" in Deltaic(options).refused_write(f"s3://{store_is}/t")
    assert commits == []


def test_a_failed_upload_is_aborted(minio, serve):
    def loses_second_parts(request):
        if request.query.get("partNumber") == "2":
            return xml_error(400, "InvalidPart")
        return forward(request, minio.endpoint)

    noise, table = random.Random(1), minio.new_table()
    data = [{"id": id, "s": base64.b64encode(noise.randbytes(9000)).decode()} for id in range(1000)]
    deltaic = through(minio, serve(loses_second_parts))
    assert "InvalidPart" in deltaic.refusal("write", table, "-", "--format=ndjson", input=data)
    s3, prefix = client(minio.endpoint), table.removeprefix(f"{minio.root}/")
    assert "Uploads" not in s3.list_multipart_uploads(Bucket=BUCKET)
    assert s3.list_objects_v2(Bucket=BUCKET, Prefix=prefix)["KeyCount"] == 0


def test_a_bulk_delete_that_gets_no_reply_is_sent_again(minio, serve):
    deletes = []

    def stalls_once(request):
        deletes.extend([request] if "delete" in request.query else [])
        if len(deletes) == 1 and deletes[0] is request:
            return time.sleep(3)
        return forward(request, minio.endpoint)

    table = minio.new_table()
    through(minio, serve(stalls_once), timeout="2s").write(table, rows(1))
    prefix = table.removeprefix(f"{minio.root}/") + "/_delta_log/.conditional"
    assert len(deletes) >= 2
    assert client(minio.endpoint).list_objects_v2(Bucket=BUCKET, Prefix=prefix)["KeyCount"] == 0
