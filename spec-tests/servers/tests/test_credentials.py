"""Each way of saying who we are, with the services that issue tokens mocked on loopback."""

import base64
import json
import re
import time
from datetime import UTC, datetime
from urllib.parse import parse_qsl

import pytest
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import padding, rsa
from harness import azurite as azure
from harness import gcs as google
from harness.command import Deltaic, rows
from harness.minio import KEY, SECRET, temporary_keys
from harness.web import Reply, forward, json_reply, xml_error

ROLE = "arn:aws:iam::000000000000:role/writer"


def round_trip(deltaic, store):
    table = store.new_table()
    deltaic.write(table, rows(1))
    assert deltaic.read(table) == Deltaic(store.options).read(table) == rows(1)


def as_aws_prints(keys, lifetime=3600):
    expiry = datetime.fromtimestamp(time.time() + lifetime, UTC).isoformat()
    names = ["AccessKeyId", "SecretAccessKey", "SessionToken", "Expiration"]
    return dict(zip(names, [*keys.values(), expiry], strict=True))


def sts_reply(keys, lifetime=3600):
    fields = "".join(f"<{k}>{v}</{k}>" for k, v in as_aws_prints(keys, lifetime).items())
    return Reply(200, f"<Response><Credentials>{fields}</Credentials></Response>".encode())


def web_identity(tmp_path, sts):
    (tmp_path / "token").write_text("pod-token\n")
    return {
        "AWS_ROLE_ARN": ROLE,
        "AWS_WEB_IDENTITY_TOKEN_FILE": str(tmp_path / "token"),
        "AWS_ENDPOINT_URL_STS": sts,
    }


def test_aws_keys_and_a_session_token_in_the_environment(minio):
    variables = {name.upper(): value for name, value in temporary_keys(minio).items()}
    round_trip(Deltaic({}, variables | {"AWS_ENDPOINT_URL": minio.endpoint}), minio)


@pytest.mark.parametrize("profile", ["keys", "role", "process"])
def test_aws_profiles(minio, tmp_path, profile):
    printed, aws = tmp_path / "printed", tmp_path / ".aws"
    printed.write_text(json.dumps(as_aws_prints(temporary_keys(minio))))
    aws.mkdir()
    (aws / "credentials").write_text(
        f"[keys]\naws_access_key_id = {KEY}\naws_secret_access_key = {SECRET}\n"
    )
    (aws / "config").write_text(
        f"[profile role]\nrole_arn = {ROLE}\nsource_profile = keys\n"
        f"[profile process]\ncredential_process = cat {printed}\n"
    )
    variables = {"HOME": str(tmp_path), "AWS_PROFILE": profile, "AWS_ENDPOINT_URL": minio.endpoint}
    round_trip(Deltaic({}, variables), minio)


def test_web_identity_credentials_that_expire_in_mid_write_are_renewed(minio, serve, tmp_path):
    spare, expiries, late = [temporary_keys(minio) for _ in range(30)], {}, []

    def sts(request):
        form = dict(parse_qsl(request.body.decode()))
        assert (form["RoleArn"], form["WebIdentityToken"]) == (ROLE, "pod-token")
        keys = spare.pop()
        expiries[keys["aws_session_token"]] = time.time() + 6
        return sts_reply(keys, lifetime=6)

    def slow_s3(request):
        if time.time() > expiries[request.headers["x-amz-security-token"]]:
            late.append(request)
        time.sleep(1.2)
        return forward(request, minio.endpoint)

    table = minio.new_table()
    deltaic = Deltaic({"aws_endpoint": serve(slow_s3)}, web_identity(tmp_path, serve(sts)))
    deltaic.write(table, rows(1))
    assert len(expiries) > 1 and not late
    assert Deltaic(minio.options).read(table) == rows(1)


def test_a_refused_role_is_named_without_the_token(minio, serve, tmp_path):
    variables = web_identity(tmp_path, serve(lambda _: xml_error(403, "AccessDenied")))
    message = Deltaic({"aws_endpoint": minio.endpoint}, variables).refused_write(minio.new_table())
    assert ROLE in message and "sts:AssumeRoleWithWebIdentity" in message
    assert "pod-token" not in message


def test_the_metadata_service_is_asked_only_when_there_are_no_keys(minio, serve):
    asked, keys = [], as_aws_prints(temporary_keys(minio))

    def metadata(request):
        asked.append(request)
        if request.path.endswith("/writer"):
            return json_reply(keys | {"Token": keys["SessionToken"]})
        return Reply(200, b"writer")

    mock = serve(metadata)
    variables = {
        "AWS_EC2_METADATA_DISABLED": "false",
        "AWS_EC2_METADATA_SERVICE_ENDPOINT": mock,
        "AWS_METADATA_ENDPOINT": mock,
    }
    round_trip(Deltaic(minio.options, variables), minio)
    assert not asked
    round_trip(Deltaic({"aws_endpoint": minio.endpoint}, variables), minio)
    assert asked


def test_missing_credentials_say_what_to_set(minio, azurite, gcs):
    """The harness points each metadata service at a closed loopback port."""
    cases = [
        (minio, "aws_(access|secret)", "AWS_PROFILE"),
        (azurite, ".*_key", "AZURE_STORAGE_CONNECTION_STRING"),
        (gcs, ".*_token", "GOOGLE_APPLICATION_CREDENTIALS"),
    ]
    for store, secrets, advice in cases:
        options = {k: v for k, v in store.options.items() if not re.match(secrets, k)}
        assert advice in Deltaic(options).refusal("read", store.new_table())


@pytest.mark.parametrize("missing", ["s3:GetObject", "s3:ListBucket", "s3:PutObject"])
def test_access_denied_names_the_missing_permission(minio, missing):
    table = minio.new_table()
    Deltaic(minio.options).write(table, rows(1))
    allowed = {"s3:GetObject", "s3:ListBucket", "s3:PutObject", "s3:DeleteObject"} - {missing}
    keys = temporary_keys(minio, sorted(allowed))
    message = Deltaic(minio.options | keys).refused_write(table)
    assert missing in message and table in message
    assert not any(secret in message for secret in keys.values())


def test_an_append_needs_no_permission_to_delete(minio):
    keys = temporary_keys(minio, ["s3:GetObject", "s3:ListBucket", "s3:PutObject"])
    round_trip(Deltaic(minio.options | keys), minio)


def test_a_reply_that_echoes_the_session_token_is_not_repeated(minio, serve):
    def echo(request):
        reply = xml_error(403, "SignatureDoesNotMatch")
        reply.body += f"<CanonicalRequest>{request.headers}</CanonicalRequest>".encode()
        return reply

    options = minio.options | {"aws_endpoint": serve(echo), "aws_session_token": "hidden"}
    message = Deltaic(options).refusal("read", minio.new_table())
    assert "access denied" in message and "hidden" not in message


@pytest.mark.parametrize("secret", ["AccountKey", "SharedAccessSignature"])
def test_azure_connection_strings(azurite, secret):
    value = azure.KEY if secret == "AccountKey" else azure.sas()
    endpoint = azurite.options["azure_storage_endpoint"]
    text = f"AccountName={azure.ACCOUNT};{secret}={value};BlobEndpoint={endpoint};"
    round_trip(Deltaic({}, {"AZURE_STORAGE_CONNECTION_STRING": text}), azurite)


def without_key(azurite, **options):
    return {k: v for k, v in azurite.options.items() if not k.endswith("_key")} | options


def test_an_abfss_url_names_the_container_and_the_account(azurite):
    options = {k: v for k, v in azurite.options.items() if not k.endswith("_name")}
    Deltaic(options).write("abfss://tables@test.dfs.core.windows.net/by-url", rows(1))
    assert Deltaic(azurite.options).read("az://tables/by-url") == rows(1)


def test_a_sas_stays_out_of_errors(azurite):
    sas = azure.sas("rl")
    signature = dict(parse_qsl(sas))["sig"]
    table = azurite.new_table()
    denied = Deltaic(without_key(azurite, azure_storage_sas_token=sas)).refused_write(table)
    assert "`w` in a SAS" in denied
    options = without_key(
        azurite, sas_token=sas, azure_storage_endpoint="http://127.0.0.1:9/test", max_retries="0"
    )
    unreachable = Deltaic(options).refused_write(table)
    for message in (denied, unreachable):
        assert "sig=" not in message and signature not in message


def test_an_azure_service_principal(azurite, serve):
    def issuer(request):
        form = dict(parse_qsl(request.body.decode()))
        assert request.path == "/tenant/oauth2/v2.0/token"
        assert (form["client_id"], form["client_secret"]) == ("app", "password")
        return json_reply({"access_token": "issued", "expires_in": 3600})

    def gate(request):
        """Azurite takes tokens only over HTTPS, so a SAS stands in behind this check."""
        if request.headers.pop("authorization") != "Bearer issued":
            return xml_error(401, "InvalidAuthenticationInfo")
        request.target += ("&" if "?" in request.target else "?") + azure.sas()
        return forward(request, azurite.endpoint)

    variables = {
        "AZURE_TENANT_ID": "tenant",
        "AZURE_CLIENT_ID": "app",
        "AZURE_CLIENT_SECRET": "password",
        "AZURE_AUTHORITY_HOST": serve(issuer),
    }
    options = without_key(azurite, azure_storage_endpoint=f"{serve(gate)}/{azure.ACCOUNT}")
    round_trip(Deltaic(options, variables), azurite)


def test_a_google_service_account(gcs, serve, tmp_path):
    key = rsa.generate_private_key(65537, 2048)
    pem = key.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    account = {"type": "service_account", "client_email": "job@example.com", "private_key_id": "1"}
    (tmp_path / "key.json").write_text(json.dumps(account | {"private_key": pem.decode()}))

    def gate(request):
        token = request.headers["authorization"].removeprefix("Bearer ")
        signed, _, signature = token.rpartition(".")
        signature = base64.urlsafe_b64decode(signature + "==")
        key.public_key().verify(signature, signed.encode(), padding.PKCS1v15(), hashes.SHA256())
        request.headers["authorization"] = f"Bearer {google.TOKEN}"
        return forward(request, gcs.endpoint)

    variables = {"GOOGLE_APPLICATION_CREDENTIALS": str(tmp_path / "key.json")}
    round_trip(Deltaic({"google_base_url": serve(gate)}, variables), gcs)


def test_a_key_pasted_in_place_of_its_path_is_not_repeated(gcs):
    variables = {"GOOGLE_APPLICATION_CREDENTIALS": '{"private_key": "hidden"}'}
    deltaic = Deltaic({"google_base_url": gcs.endpoint}, variables)
    message = deltaic.refusal("read", gcs.new_table())
    assert "google_service_account_key" in message and "hidden" not in message
