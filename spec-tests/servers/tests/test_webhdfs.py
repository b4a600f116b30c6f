"""What is special about WebHDFS. test_stores.py and test_racing.py have the rest."""

import base64
import random
from urllib.parse import quote, unquote, urlsplit

import pytest
from harness.command import Deltaic, rows
from harness.hdfs import USER
from harness.web import Reply, Request, forward, json_reply, self_signed, serving


def via(table, gateway):
    scheme = "swebhdfs" if gateway.startswith("https") else "webhdfs"
    return f"{scheme}://{urlsplit(gateway).netloc}{urlsplit(table).path}"


def test_the_user_decides_what_is_allowed(hdfs):
    table = hdfs.new_table()
    Deltaic().write(table.replace("://", f"://{USER}@"), rows(1))
    Deltaic({}, {"HADOOP_USER_NAME": USER}).write(table, rows(2))
    stranger = Deltaic({"webhdfs_user": "bob"})
    assert stranger.read(table) == rows(1, 2)
    message = stranger.refused_write(table)
    assert "access=WRITE" in message and "webhdfs_user" in message


@pytest.mark.parametrize("lie", ["renames then drops", "renames then 500", "false"])
def test_a_misreported_rename_commits_once(hdfs, serve, lie):
    lied = []

    def liar(request):
        if lied or not request.query.get("destination", "").endswith(".json"):
            return forward(request, hdfs.endpoint)
        lied.append(request)
        if lie == "false":
            return json_reply({"boolean": False})
        forward(request, hdfs.endpoint)
        return Reply(500) if lie.endswith("500") else None

    deltaic, table = Deltaic(hdfs.options), hdfs.new_table()
    deltaic.write(table, rows(0))
    assert deltaic.write(via(table, serve(liar)), rows(1))["version"] == 1
    assert lied and (deltaic.version(table), deltaic.read(table)) == (1, rows(0, 1))


def test_a_refusal_is_blamed_on_the_token_only_if_it_is_about_the_token(hdfs):
    table = hdfs.new_table() + "/tokens"
    Deltaic(hdfs.options).write(table, rows(1))
    message = Deltaic({"webhdfs_user": "bob"}).refused_write(table)
    assert "access=WRITE" in message and "not accepted" not in message


def test_httpfs_sends_and_takes_the_bytes_itself(hdfs, serve):
    """As Hadoop's `HttpFSServer` and `HttpFSExceptionProvider` do."""

    def httpfs(request):
        op = request.query["op"]
        if op in ("CREATE", "APPEND") and "data" not in request.query:
            return Reply(307, headers={"location": f"{request.target}&data=true"})
        target = request.target.replace("&data=true", "").replace("&renameoptions=OVERWRITE", "")
        reply = forward(Request(request.method, target), hdfs.endpoint)
        if reply.status == 307:
            node = reply.headers["location"]
            request.target = "/" + node.split("/", 3)[3]
            reply = forward(request, node)
        reply.status = 500 if reply.status == 403 else reply.status
        return reply

    deltaic, table = Deltaic(hdfs.options), via(hdfs.new_table(), serve(httpfs))
    for id in range(2):
        deltaic.write(table, rows(id))
        deltaic("checkpoint", table)
    assert deltaic.read(table) == rows(0, 1)
    assert "access=WRITE" in Deltaic({"webhdfs_user": "bob"}).refused_write(table)


@pytest.mark.parametrize("folder", ["replicated", "erasure-coded"])
def test_a_file_of_several_parts(hdfs, folder):
    """See "Limitations" in "HDFS Erasure Coding": such a file refuses an append."""
    noise, table = random.Random(1), hdfs.new_table().replace("/tables/", f"/tables/{folder}/")
    data = [{"id": id, "s": base64.b64encode(noise.randbytes(9000)).decode()} for id in range(2000)]
    deltaic = Deltaic(hdfs.options)
    deltaic.write(table, data)
    assert deltaic.read(table) == data
    listing = f"/webhdfs/v1{urlsplit(table).path}?op=LISTSTATUS&user.name={USER}"
    listed = forward(Request("GET", listing), hdfs.endpoint).body
    assert b"#" not in listed and (b"XOR" in listed) == (folder == "erasure-coded")


def test_https_with_a_delegation_token(hdfs, tmp_path):
    """The cluster has no Kerberos, so a gateway checks the token and ends TLS."""
    certificate, tls = self_signed(tmp_path)
    downgrade = False

    def gateway(request):
        if request.path == "/datanode":
            node = unquote(request.target.partition("?")[2])
            request.target = "/" + node.split("/", 3)[3]
            return forward(request, node)
        assert not request.body, "data goes only to the data node"
        if (token := request.query["delegation"]) != "right":
            failure = {"exception": "InvalidToken", "message": f"bad token {token}"}
            return json_reply({"RemoteException": failure}, 403)
        request.target = request.target.replace("delegation=right", f"user.name={USER}")
        reply = forward(request, hdfs.endpoint)
        if reply.status == 307 and not downgrade:
            reply.headers["location"] = "/datanode?" + quote(reply.headers["location"])
        return reply

    with serving(gateway, tls) as url:
        table, trust = via(hdfs.new_table(), url), {"SSL_CERT_FILE": str(certificate)}
        deltaic = Deltaic({"webhdfs_delegation_token": "right"}, trust)
        deltaic.write(table, rows(1))
        assert deltaic.read(table) == rows(1)
        message = Deltaic({"webhdfs_delegation_token": "hidden"}, trust).refusal("read", table)
        assert "token is not accepted" in message and "hidden" not in message
        assert "certificate" in Deltaic(deltaic.options).refusal("read", table)
        downgrade = True
        assert "from HTTPS to HTTP" in deltaic.refusal("read", table)
