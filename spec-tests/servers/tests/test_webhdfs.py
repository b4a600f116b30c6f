"""What is special about WebHDFS. test_stores.py and test_racing.py have the rest."""

import ssl
import subprocess
from urllib.parse import quote, unquote, urlsplit

import pytest
from harness.command import Deltaic, rows
from harness.hdfs import USER
from harness.web import Reply, forward, json_reply, serving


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


def test_https_with_a_delegation_token(hdfs, tmp_path):
    """The cluster has no Kerberos, so a gateway checks the token and ends TLS."""
    certificate, key = tmp_path / "certificate.pem", tmp_path / "key.pem"
    command = "openssl req -x509 -newkey rsa:2048 -nodes -days 1 -subj /CN=gateway"
    command += " -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=critical,CA:FALSE"
    files = ["-out", certificate, "-keyout", key]
    subprocess.run([*command.split(), *files], check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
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
