"""Each way of saying who we are, with the services that issue tokens mocked on loopback."""

import base64
import json
import re
import time
from urllib.parse import parse_qsl, unquote

import pytest
from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import padding, rsa
from harness import azurite as azure
from harness import gcs as google
from harness import issuers
from harness.command import Deltaic, rows
from harness.issuers import ROLE, as_aws_prints, sts_reply, web_identity
from harness.minio import KEY, SECRET, temporary_keys
from harness.web import forward, json_reply, self_signed, serving, xml_error


def round_trip(deltaic, store):
    table = store.new_table()
    deltaic.write(table, rows(1))
    assert deltaic.read(table) == Deltaic(store.options).read(table) == rows(1)


def test_aws_keys_and_a_session_token_in_the_environment(minio):
    variables = {name.upper(): value for name, value in temporary_keys(minio).items()}
    round_trip(Deltaic({}, variables | {"AWS_ENDPOINT_URL": minio.endpoint}), minio)


@pytest.mark.parametrize("profile", ["keys", "role", "process"])
def test_aws_profiles(minio, tmp_path, profile):
    printed, aws = tmp_path / "printed", tmp_path / ".aws"
    printed.write_text(json.dumps(as_aws_prints(temporary_keys(minio)) | {"Version": 1}))
    aws.mkdir()
    (aws / "credentials").write_text(
        f"[keys]\naws_access_key_id = {KEY}\naws_secret_access_key = {SECRET}\n"
    )
    (aws / "config").write_text(
        f"[profile role]\nrole_arn = {ROLE}\nsource_profile = keys\n"
        f"[profile process]\ncredential_process = cat - {printed}\n"
    )
    # `cat -` would take the rows, if it could read them.
    variables = {"HOME": str(tmp_path), "AWS_PROFILE": profile, "AWS_ENDPOINT_URL": minio.endpoint}
    round_trip(Deltaic({}, variables), minio)


def test_web_identity_credentials_that_expire_in_mid_write_are_renewed(minio, serve, tmp_path):
    spare, expiries, late = [temporary_keys(minio) for _ in range(30)], {}, []

    def sts(request):
        form = dict(parse_qsl(request.body.decode()))
        assert (form["RoleArn"], form["WebIdentityToken"]) == (ROLE, "pod-token")
        keys = spare.pop()
        expiries[keys["aws_session_token"]] = time.time() + 6
        return sts_reply(request, keys, lifetime=6)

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
    asked, keys = [], temporary_keys(minio)

    def metadata(request):
        asked.append(request)
        return issuers.machine_reply(request, keys)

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


def test_a_role_in_the_options_is_assumed_from_the_pods_role(minio, serve, tmp_path):
    """See "Assume role credential provider" in the AWS SDKs and Tools Reference Guide."""
    of_pod, calls = {"id": "POD", "secret": "s", "token": "t"}, []

    def sts(request):
        form = issuers.form(request)
        signer = re.findall("Credential=([^/]*)", request.headers.get("authorization", ""))
        calls.append((form["Action"], form["RoleArn"], form.get("ExternalId"), signer))
        return sts_reply(request, temporary_keys(minio) if signer else of_pod)

    options = {"aws_endpoint": minio.endpoint, "aws_role_arn": "other", "aws_external_id": "x"}
    Deltaic(options, web_identity(tmp_path, serve(sts))).write(minio.new_table(), rows(1))
    first = ("AssumeRoleWithWebIdentity", ROLE, None, [])
    assert calls == [first, ("AssumeRole", "other", "x", ["POD"])]


@pytest.mark.parametrize("source", [None, "EcsContainer", "Environment"])
def test_a_container_or_a_credential_source_is_not_passed_by(minio, serve, tmp_path, source):
    """See "Container credential provider" and `credential_source` in the same guide."""
    keys, signers = temporary_keys(minio), []

    def services(request):
        if request.path == "/container":
            assert request.headers["authorization"] == "container-token"
            return issuers.machine_reply(request, keys)
        signers.extend(re.findall("Credential=([^/]*)", request.headers["authorization"]))
        return sts_reply(request, keys)

    url, options = serve(services), {"aws_endpoint": minio.endpoint}
    variables = {"AWS_CONTAINER_CREDENTIALS_FULL_URI": f"{url}/container"}
    variables |= {"AWS_CONTAINER_AUTHORIZATION_TOKEN": "container-token"}
    if source:
        config = f"[profile job]\nrole_arn = {ROLE}\ncredential_source = {source}\n"
        variables |= issuers.aws_config(tmp_path, config) | {"AWS_ENDPOINT_URL_STS": url}
        variables |= {"AWS_ACCESS_KEY_ID": "VARIABLE", "AWS_SECRET_ACCESS_KEY": "s"}
        options["aws_profile"] = "job"
    Deltaic(options, variables).write(minio.new_table(), rows(1))
    expected = {None: [], "EcsContainer": [keys["aws_access_key_id"]], "Environment": ["VARIABLE"]}
    assert signers == expected[source]


def test_single_sign_on(minio, serve, tmp_path):
    """See "GetRoleCredentials" in the IAM Identity Center Portal API Reference."""

    def portal(request):
        assert request.headers["x-amz-sso_bearer_token"] == "signed-on"
        assert request.query == {"account_id": "1", "role_name": "Writer"}
        return issuers.sso_reply(temporary_keys(minio))

    options, url = {"aws_endpoint": minio.endpoint}, serve(portal)
    round_trip(Deltaic(options, issuers.signed_on(tmp_path, url, "signed-on")), minio)
    expired = Deltaic(options, issuers.signed_on(tmp_path, url, "signed-on", lifetime=-60))
    assert "aws sso login --profile work" in expired.refusal("read", minio.new_table())


@pytest.mark.parametrize("named_in", ["variable", "profile"])
def test_a_bundle_of_certificates(minio, tmp_path, named_in):
    certificate, tls = self_signed(tmp_path)
    variables = {"AWS_CA_BUNDLE": str(certificate)}
    if named_in == "profile":
        variables = issuers.aws_config(tmp_path, f"[default]\nca_bundle = {certificate}\n")
    with serving(lambda request: forward(request, minio.endpoint), tls) as url:
        options = minio.options | {"aws_endpoint": url}
        round_trip(Deltaic(options, variables), minio)
        assert "certificate" in Deltaic(options).refusal("read", minio.new_table())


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


@pytest.mark.parametrize("source", ["file", "url", "aws"])
def test_google_workload_identity_federation(gcs, serve, tmp_path, source):
    """https://google.aip.dev/auth/4117"""
    subjects = []

    def services(request):
        if request.path == "/subject":
            assert request.headers["metadata"] == "True"
            return json_reply({"value": "outside"})
        if request.path == "/impersonate":
            assert request.headers["authorization"] == "Bearer federated"
            assert json.loads(request.body)["lifetime"] == "3600s"
            return json_reply({"accessToken": google.TOKEN, "expireTime": issuers.in_seconds(3600)})
        form = issuers.form(request)
        assert form["grant_type"] == "urn:ietf:params:oauth:grant-type:token-exchange"
        assert form["audience"] == "//pool"
        subjects.append(form["subject_token"])
        token = google.TOKEN if source == "file" else "federated"
        return json_reply({"access_token": token, "expires_in": 3600})

    url = serve(services)
    (tmp_path / "subject").write_text("outside\n")
    in_json = {"type": "json", "subject_token_field_name": "value"}
    verifier = f"{url}/{{region}}?Action=GetCallerIdentity&Version=2011-06-15"
    sources = {
        "file": {"file": str(tmp_path / "subject")},
        "url": {"url": f"{url}/subject", "headers": {"Metadata": "True"}, "format": in_json},
        "aws": {"environment_id": "aws1", "regional_cred_verification_url": verifier},
    }
    fields = {} if source == "file" else {"service_account_impersonation_url": f"{url}/impersonate"}
    variables = issuers.external_account(tmp_path, url, credential_source=sources[source], **fields)
    variables |= {"AWS_ACCESS_KEY_ID": KEY, "AWS_SECRET_ACCESS_KEY": SECRET}
    round_trip(Deltaic({"google_base_url": gcs.endpoint}, variables), gcs)
    if source != "aws":
        assert set(subjects) == {"outside"}
        return
    proof = json.loads(unquote(subjects[0]))
    headers = {header["key"]: header["value"] for header in proof["headers"]}
    assert proof["url"] == verifier.replace("{region}", "us-east-1")
    assert headers["x-goog-cloud-target-resource"] == "//pool"
    authorization = headers.pop("Authorization")
    request = AWSRequest("POST", proof["url"], headers)
    request.context["timestamp"] = headers["x-amz-date"]
    signer = SigV4Auth(Credentials(KEY, SECRET), "sts", "us-east-1")
    signed = signer.string_to_sign(request, signer.canonical_request(request))
    assert authorization.endswith(signer.signature(signed, request))
