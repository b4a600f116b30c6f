"""One retry policy for every service. The pauses themselves are tested in crates/storage."""

import json
import re
import time
from collections import Counter

import pytest
from harness import issuers
from harness.command import Deltaic, rows
from harness.minio import temporary_keys
from harness.web import Reply, forward, json_reply, xml_error


def through(store, proxy, **options):
    """The command, and a new table, with `proxy` in place of the store's endpoint."""
    moved = {name: value.replace(store.endpoint, proxy) for name, value in store.options.items()}
    table = store.new_table().replace(store.endpoint[7:], proxy[7:])
    return Deltaic(moved | options), table


def is_commit(request):
    return request.method == "PUT" and re.search(r"/_delta_log/\d{20}\.json$", request.path)


@pytest.mark.parametrize("code", ["SlowDown", "ServiceUnavailable"])
def test_throttling_is_endured_for_as_long_as_it_lasts(minio, serve, code):
    """S3's "Best practices design patterns": a 503 lasts while a prefix scales up."""
    until = []

    def scaling(request):
        if is_commit(request) and not until:
            until.append(time.time() + 6)
        if until and time.time() < until[0]:
            return xml_error(503, code)
        return forward(request, minio.endpoint)

    deltaic, table = through(minio, serve(scaling))
    assert deltaic.write(table, rows(1))["version"] == 0
    assert deltaic.read(table) == rows(1)


def test_every_kind_of_request_is_sent_again(store, serve):
    """See S3's "Error responses", GCS's "Retry strategy", Azure's "Common REST API error codes"."""
    seen = Counter()
    faults = [xml_error(400, "RequestTimeout"), Reply(429), xml_error(503, "ServerBusy")]

    def every_other(request):
        key = (request.method, request.target)
        seen[key] += 1
        if seen[key] == 1 and ("webhdfs" not in request.path or len(seen) % 3):
            # The reply to a HEAD has no body, in which a 400 could say that it will pass.
            return faults[1] if request.method == "HEAD" else faults[len(seen) % 3]
        return forward(request, store.endpoint)

    deltaic, table = through(store, serve(every_other))
    deltaic.write(table, rows(1))
    deltaic.write(table, rows(2), "--mode=overwrite")
    deltaic("vacuum", table, "--retain=0s", "--force")
    assert (deltaic.version(table), deltaic.read(table)) == (1, rows(2))


@pytest.mark.parametrize("cut", ["connection", "text"])
def test_a_listing_that_is_cut_short_is_asked_for_again(minio, serve, cut):
    cuts = []

    def cutting(request):
        reply = forward(request, minio.endpoint)
        if b"</Contents>" in reply.body and not cuts:
            cuts.append(request)
            reply.body = reply.body.partition(b"</Contents>")[0] + b"</Contents>"
            reply.headers["connection"] = "close"
            if cut == "text":
                del reply.headers["content-length"]
        return reply

    deltaic, table = through(minio, serve(cutting))
    for id in range(2):
        Deltaic(minio.options).write(table, rows(id))
    assert deltaic.read(table) == rows(0, 1) and cuts


def test_a_commit_that_may_have_landed_is_read_back_before_it_is_sent_again(minio, serve):
    steps = []

    def fails_once(request):
        if request.path.endswith(f"{1:020}.json"):
            steps.append(request.method)
        if is_commit(request) and steps.count("PUT") == 1:
            return xml_error(500, "InternalError")
        return forward(request, minio.endpoint)

    deltaic, table = through(minio, serve(fails_once))
    Deltaic(minio.options).write(table, rows(0))
    assert deltaic.write(table, rows(1))["version"] == 1
    assert steps[steps.index("PUT") :][:3] == ["PUT", "GET", "PUT"]


@pytest.mark.parametrize("lands", ["at once", "late"])
def test_a_refusal_after_a_503_does_not_prove_that_a_commit_failed(minio, serve, lands):
    held = []

    def busy_then_denying(request):
        if not is_commit(request):
            return forward(request, minio.endpoint)
        if held:
            return xml_error(403, "AccessDenied")
        held.append(request)
        if lands == "at once":
            forward(request, minio.endpoint)
        return Reply(503)

    deltaic, table = through(minio, serve(busy_then_denying))
    if lands == "at once":
        deltaic.write(table, rows(-1))
    else:
        assert "may or may not" in deltaic.refused_write(table, status=4)
        forward(held[0], minio.endpoint)
    assert deltaic.read(table) == rows(-1)


@pytest.fixture(params=["s3", "az", "gs", "webhdfs", "sts", "glue", "unity", "sharing"])
def call(request, tmp_path):
    """A function that makes a first request to the service at a URL, and gives what is said."""

    def call(url, **options):
        keys = {"AWS_ACCESS_KEY_ID": "id", "AWS_SECRET_ACCESS_KEY": "key"}
        variables = {"AWS_ENDPOINT_URL": url, "UNITY_URL": url, "GOOGLE_BASE_URL": url}
        variables |= {"AZURE_ENDPOINT": url, "AZURE_STORAGE_ACCOUNT": "a"}
        variables |= {"AZURE_STORAGE_TOKEN": "token", "GOOGLE_BEARER_TOKEN": "token"}
        variables |= issuers.web_identity(tmp_path, url) if request.param == "sts" else keys
        profile = {"shareCredentialsVersion": 1, "endpoint": url, "bearerToken": "token"}
        (tmp_path / "p.share").write_text(json.dumps(profile))
        tables = {"webhdfs": f"webhdfs{url[4:]}/t", "sts": "s3://b/t", "glue": "glue://db.t"}
        tables |= {"unity": "uc://a.b.c", "sharing": f"{tmp_path}/p.share#a.b.c"}
        table = tables.get(request.param, f"{request.param}://b/t")
        return Deltaic(options, variables).refusal("read", table)

    return call


def test_retry_after_and_the_deadline_decide(call, serve):
    """RFC 9110, section 10.2.3."""
    times = {}

    def busy(request):
        times.setdefault(request.target, []).append(time.time())
        return Reply(429, headers={"retry-after": "1"})

    assert "429" in call(serve(busy), retry_timeout="1500ms")
    longest = max(times.values(), key=len)
    assert len(longest) >= 2 and longest[1] - longest[0] >= 1
    times.clear()
    call(serve(busy), max_retries="0")
    assert times and all(len(attempts) == 1 for attempts in times.values())


def test_a_throttled_role_is_asked_for_again(minio, serve, tmp_path):
    """See "Common errors" of STS: throttling has the status 400."""
    calls = []

    def sts(request):
        calls.append(request)
        if len(calls) < 3:
            return xml_error(400, "Throttling")
        return issuers.sts_reply(request, temporary_keys(minio))

    variables = issuers.web_identity(tmp_path, serve(sts))
    Deltaic({"aws_endpoint": minio.endpoint}, variables).write(minio.new_table(), rows(1))
    assert len(calls) == 3


def test_a_catalog_that_is_broken_is_not_waited_for(serve):
    calls = []
    url = serve(lambda request: calls.append(request) or json_reply({}, 500))
    assert "500" in Deltaic({"unity_url": url}).refusal("read", "uc://a.b.c")
    assert len(calls) == 6
