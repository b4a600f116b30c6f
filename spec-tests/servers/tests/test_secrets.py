"""A secret goes only to the host it was given for, whatever a log, a catalog or a redirect says.

Two mocks stand for all hosts. Home is every store, catalog and issuer that the user named, and it
plants the stranger's address. Every secret holds the word SECRET.
"""

import json
import os
from base64 import b64encode
from urllib.parse import unquote, urlsplit

import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa
from harness import issuers
from harness.command import Deltaic, rows
from harness.web import Reply, json_reply

KEYS = {"aws_access_key_id": "id", "aws_secret_access_key": "SECRET", "aws_session_token": "SECRET"}
COMMIT = f"t/_delta_log/{0:020}.json"
DATE = "Wed, 01 Jan 2025 00:00:00 GMT"

# Each way in which a URL names a host. Another account of a real cloud cannot be on loopback, so
# those are in crates/storage/tests/it/object.rs, where nothing is sent.
PLACES = ["webhdfs://{}/t", "abfss://c@{}/t", "r2://b@{}/t", "http://{}/t"]


def commit(path):
    schema = {"type": "struct", "fields": [{"name": "id", "type": "long", "nullable": True}]}
    metadata = {"id": "t", "format": {"provider": "parquet"}, "schemaString": json.dumps(schema)}
    add = {"path": path, "size": 100, "modificationTime": 0, "dataChange": True}
    actions = [
        {"protocol": {"minReaderVersion": 1, "minWriterVersion": 2}},
        {"metaData": metadata | {"partitionColumns": [], "configuration": {}}},
        {"add": add | {"partitionValues": {}}},
    ]
    return "".join(json.dumps(action) + "\n" for action in actions).encode()


def store_reply(request, log):
    """A table of one commit, in the protocol of whichever store the request is for."""
    query, size = request.query, len(log)
    status = {"pathSuffix": COMMIT[13:], "type": "FILE", "length": size, "modificationTime": 0}
    if "list-type" in query:
        entry = f"<Key>{COMMIT}</Key><Size>{size}</Size>"
        entry += "<LastModified>2025-01-01T00:00:00Z</LastModified>"
        listing = f"<ListBucketResult><Contents>{entry}</Contents></ListBucketResult>"
        return Reply(200, listing.encode())
    if query.get("comp") == "list":
        details = f"<Last-Modified>{DATE}</Last-Modified><Content-Length>{size}</Content-Length>"
        details += "<Content-Type>text</Content-Type>"
        blobs = (
            f"<Blobs><Blob><Name>{COMMIT}</Name><Properties>{details}</Properties></Blob></Blobs>"
        )
        return Reply(200, f"<EnumerationResults>{blobs}</EnumerationResults>".encode())
    if query.get("op") == "LISTSTATUS_BATCH":
        page = {"partialListing": {"FileStatuses": {"FileStatus": [status]}}, "remainingEntries": 0}
        return json_reply({"DirectoryListing": page})
    if not unquote(request.path).endswith(".json"):
        return json_reply({"RemoteException": {"exception": "FileNotFoundException"}}, 404)
    if query.get("op") == "GETFILESTATUS":
        return json_reply({"FileStatus": status})
    return Reply(200, log, {"etag": '"1"', "last-modified": DATE})


class Home:
    def __init__(self, stranger):
        self.stranger, self.requests = stranger, []
        self.location, self.data_file = "", "f"
        self.redirects, self.repeats_query = lambda request: False, False

    def __call__(self, request):
        self.requests.append(request)
        if self.redirects(request):
            target = request.target if self.repeats_query else request.path
            return Reply(307, headers={"location": self.stranger + target})
        role = role_of(request)
        if role == "store":
            return store_reply(request, commit(self.data_file))
        return self.catalog(request) if role == "catalog" else self.issuer(request)

    def catalog(self, request):
        table = {"table_id": "1", "data_source_format": "DELTA", "storage_location": self.location}
        table["Table"] = {"StorageDescriptor": {"Location": self.location}}
        keys = {name.removeprefix("aws_"): value for name, value in KEYS.items()}
        return json_reply(table | {"aws_temp_credentials": keys})

    def issuer(self, request):
        if b"Action=" in request.body:
            return issuers.sts_reply(request, KEYS)
        if "federation/credentials" in request.path:
            return issuers.sso_reply(KEYS)
        if "/latest/" in request.path or "container" in request.path:
            return issuers.machine_reply(request, KEYS)
        return json_reply(
            {"access_token": "SECRET", "expires_in": 3600, "expires_on": "4000000000"}
        )


def role_of(request):
    if request.path.startswith(("/b", "/home/", "/webhdfs/")):
        return "store"
    return "catalog" if request.path.startswith(("/api/", "/glue")) else "issuer"


def has_secret(request):
    return "SECRET" in repr(request) or "authorization" in request.headers


def sources(home, folder):
    """For each source of credentials, its store and its variables."""
    secret_file = folder / "secret"
    secret_file.write_text("SECRET")
    printed = json.dumps(issuers.as_aws_prints(KEYS) | {"Version": 1})
    (folder / "printed").write_text(printed)
    keys = {name.upper(): value for name, value in KEYS.items()}
    principal = {"AZURE_TENANT_ID": "t", "AZURE_CLIENT_ID": "c", "AZURE_AUTHORITY_HOST": home}
    key = b64encode(b"SECRET").decode()

    def azure_cli():
        token = {"accessToken": "SECRET", "tokenType": "Bearer"}
        token["expiresOn"] = "2099-01-01 00:00:00.000000"
        (folder / "az").write_text(f"#!/bin/sh\necho '{json.dumps(token)}'\n")
        (folder / "az").chmod(0o755)
        return {"AZURE_USE_AZURE_CLI": "true", "PATH": f"{folder}:{os.environ['PATH']}"}

    def service_account():
        pem = rsa.generate_private_key(65537, 2048).private_bytes(
            serialization.Encoding.PEM,
            serialization.PrivateFormat.PKCS8,
            serialization.NoEncryption(),
        )
        account = {"client_email": "a@example.com", "private_key_id": "1"}
        return {"GOOGLE_SERVICE_ACCOUNT_KEY": json.dumps(account | {"private_key": pem.decode()})}

    return {
        "s3 keys": lambda: keys,
        "s3 customer key": lambda: keys | {"AWS_SSE_CUSTOMER_KEY_BASE64": "SECRETAA"},
        "s3 web identity": lambda: issuers.web_identity(folder, home, "SECRET"),
        "s3 process": lambda: issuers.aws_config(
            folder, f"[default]\ncredential_process = cat {folder}/printed"
        ),
        "s3 sso": lambda: issuers.signed_on(folder, home, "SECRET"),
        "s3 container": lambda: {
            "AWS_CONTAINER_CREDENTIALS_FULL_URI": f"{home}/container",
            "AWS_CONTAINER_AUTHORIZATION_TOKEN": "SECRET",
        },
        "s3 instance": lambda: {
            "AWS_EC2_METADATA_DISABLED": "false",
            "AWS_EC2_METADATA_SERVICE_ENDPOINT": home,
        },
        "az key": lambda: {"AZURE_STORAGE_ACCOUNT_KEY": key},
        "az sas": lambda: {"AZURE_STORAGE_SAS_TOKEN": "sv=1&sig=SECRET"},
        "az connection string": lambda: {
            "AZURE_STORAGE_CONNECTION_STRING": "SharedAccessSignature=sv=1&sig=SECRET"
        },
        "az token": lambda: {"AZURE_STORAGE_TOKEN": "SECRET"},
        "az principal": lambda: principal | {"AZURE_CLIENT_SECRET": "SECRET"},
        "az workload": lambda: principal | {"AZURE_FEDERATED_TOKEN_FILE": str(secret_file)},
        "az managed": lambda: {"IDENTITY_ENDPOINT": f"{home}/msi", "IDENTITY_HEADER": "SECRET"},
        "az cli": azure_cli,
        "gs token": lambda: {"GOOGLE_BEARER_TOKEN": "SECRET"},
        "gs service account": service_account,
        "gs federation": lambda: issuers.external_account(
            folder, f"{home}/token", credential_source={"file": str(secret_file)}
        ),
        "gs instance": lambda: {"GCE_METADATA_HOST": urlsplit(home).netloc},
        "webhdfs token": lambda: {"WEBHDFS_DELEGATION_TOKEN": "SECRET"},
    }


SOURCES = """s3 keys, s3 customer key, s3 web identity, s3 process, s3 sso, s3 container,
    s3 instance, az key, az sas, az connection string, az token, az principal, az workload,
    az managed, az cli, gs token, gs service account, gs federation, gs instance, webhdfs token"""


@pytest.mark.parametrize("source", [name.strip() for name in SOURCES.split(",")])
def test_no_secret_reaches_a_host_that_a_log_a_catalog_or_a_redirect_names(serve, tmp_path, source):
    arrived = []
    stranger = serve(lambda request: arrived.append(request) or Reply(404))
    home = Home(stranger)
    url, scheme = serve(home), source.split()[0]
    table = f"webhdfs://{urlsplit(url).netloc}/t" if scheme == "webhdfs" else f"{scheme}://b/t"
    variables = sources(url, tmp_path)[source]() | {
        "AWS_ENDPOINT_URL": url,
        "AWS_ENDPOINT_URL_GLUE": f"{url}/glue",
        "AZURE_STORAGE_ACCOUNT_NAME": "home",
        "AZURE_STORAGE_ENDPOINT": f"{url}/home",
        "GOOGLE_BASE_URL": url,
        "UNITY_URL": url,
        "UNITY_TOKEN": "SECRET",
    }
    if scheme != "s3":
        variables |= {name.upper(): value for name, value in KEYS.items()}
    deltaic = Deltaic({"max_retries": "0"}, variables)

    def fails_and_leaks_nothing(deltaic, *arguments):
        said = deltaic.refusal(*arguments, "--verbose", input=rows(1))
        assert "SECRET" not in said.replace("AWS_SECRET_ACCESS_KEY", ""), said
        assert not any(map(has_secret, arrived)), arrived
        return said

    # The credentials work, and home gets them.
    assert deltaic.version(table) == 0
    assert has_secret([request for request in home.requests if role_of(request) == "store"][0])

    own = Deltaic(deltaic.options | {"unity_vend_credentials": "false"}, variables)
    for form in PLACES:
        place = form.format(urlsplit(stranger).netloc)
        home.data_file, home.location = f"{place}/f", place
        for name in (table, "glue://db.t", "uc://a.b.c"):
            count = len(arrived)
            said = fails_and_leaks_nothing(own, "read", name)
            # HDFS is read without the token. The others are refused for their host or scheme.
            assert (len(arrived) > count) == form.startswith("webhdfs"), said

    home.data_file, home.location = "f", table
    for role in ("store", "issuer", "catalog"):
        for home.repeats_query in (False, True):
            # A name node's redirect for a file's bytes is how WebHDFS reaches its data nodes.
            home.redirects = lambda request, role=role: (
                role_of(request) == role and request.query.get("op") not in ("OPEN", "CREATE")
            )
            for name in ("glue://db.t", "uc://a.b.c") if role == "catalog" else (table,):
                fails_and_leaks_nothing(deltaic, "read", name)

    home.redirects = lambda request: request.method == "PUT" and role_of(request) == "store"
    if scheme != "webhdfs":
        count = len(arrived)
        said = fails_and_leaks_nothing(deltaic, "write", table, "-", "--format=ndjson")
        assert f"redirects to {stranger}" in said and len(arrived) == count


@pytest.mark.parametrize("redirected", ["/token", "/shares"])
def test_a_sharing_server_and_its_issuer_cannot_pass_a_secret_on(serve, tmp_path, redirected):
    arrived = []
    home = Home(serve(lambda request: arrived.append(request) or Reply(404)))
    home.redirects = lambda request: request.path == redirected
    url, profile = serve(home), tmp_path / "profile.share"
    client = {"clientId": "id", "clientSecret": "SECRET", "tokenEndpoint": f"{url}/token"}
    kind = {"shareCredentialsVersion": 2, "type": "oauth_client_credentials", "endpoint": url}
    profile.write_text(json.dumps(kind | client))
    assert "SECRET" not in Deltaic().refusal("share", "list", str(profile))
    assert home.requests[-1].path == redirected and not any(map(has_secret, arrived))


def test_a_trusted_host_gets_the_token_and_one_with_its_own_token_gets_no_other(serve):
    arrived = []
    stranger = serve(lambda request: arrived.append(request) or Reply(404))
    home, host = Home(stranger), urlsplit(stranger).netloc
    home.data_file = f"webhdfs://{host}/f"
    url = serve(home)
    variables = {"WEBHDFS_DELEGATION_TOKEN": "SECRET", "UNITY_URL": url, "UNITY_TOKEN": "SECRET"}
    Deltaic({"unity_url": stranger}, variables).refusal("read", "uc://a.b.c")
    assert arrived and not any(map(has_secret, arrived))
    table = f"webhdfs://{urlsplit(url).netloc}/t"
    Deltaic({"trusted_hosts": host}, variables).refusal("read", table)
    assert arrived[-1].query["delegation"] == "SECRET"


@pytest.mark.parametrize(
    "name",
    [
        "GOOGLE_APPLICATION_CREDENTIALS",
        "GOOGLE_SERVICE_ACCOUNT",
        "GOOGLE_SERVICE_ACCOUNT_KEY",
        "AWS_WEB_IDENTITY_TOKEN_FILE",
        "AZURE_FEDERATED_TOKEN_FILE",
    ],
)
def test_a_key_in_place_of_its_path_is_not_repeated(serve, name):
    url, scheme = serve(lambda _: Reply(403)), {"GO": "gs", "AW": "s3", "AZ": "az"}[name[:2]]
    variables = {"GOOGLE_BASE_URL": url, "AWS_ENDPOINT_URL": url, "AWS_ENDPOINT_URL_STS": url}
    variables |= {"AWS_ROLE_ARN": issuers.ROLE, "AZURE_AUTHORITY_HOST": url, "AZURE_ENDPOINT": url}
    variables |= {"AZURE_TENANT_ID": "t", "AZURE_CLIENT_ID": "c", "AZURE_STORAGE_ACCOUNT": "a"}
    for value in ("eyJSECRETifQ==", "eyJSECRET" * 300, '"SECRET"', '{"private_key": "SECRET"}'):
        said = Deltaic({}, variables | {name: value}).refusal(
            "read", f"{scheme}://b/t", "--verbose"
        )
        assert "SECRET" not in said.replace("AWS_SECRET_ACCESS_KEY", ""), said
