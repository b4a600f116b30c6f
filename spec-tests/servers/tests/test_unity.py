"""Unity Catalog. Faults come from proxies, so these run against the mock and the real server."""

import json
import re
import time

import pytest
from harness.azurite import sas
from harness.command import Deltaic, rows
from harness.gcs import TOKEN
from harness.minio import BUCKET, client, temporary_keys
from harness.unity_mock import refusal
from harness.web import forward, json_reply, xml_error


def log_files(minio, location):
    prefix = location.removeprefix(f"{minio.root}/") + "/_delta_log/"
    listing = client(minio.endpoint).list_objects_v2(Bucket=BUCKET, Prefix=prefix, Delimiter="/")
    return [file["Key"].removeprefix(prefix) for file in listing["Contents"]]


def published(minio, location):
    names = log_files(minio, location)
    return [int(name[:20]) for name in names if re.fullmatch(r"\d{20}\.json", name)]


def test_an_external_table_is_written_and_read_with_vended_credentials(unity, minio):
    deltaic, location = Deltaic(unity.options), minio.new_table()
    table = unity.external_table(location)
    deltaic.write(table, rows(1, 2))
    deltaic.write(table, rows(3))
    deltaic("delete", table, "--where=id = 2")
    deltaic("optimize", table)
    deltaic("vacuum", table, "--retain=0s", "--force")
    assert deltaic.read(table) == Deltaic(minio.options).read(location) == rows(1, 3)


def test_the_callers_credentials_win(unity, minio, serve):
    def no_vending(request):
        assert "credentials" not in request.path
        return forward(request, unity.endpoint)

    table, url = unity.external_table(minio.new_table()), {"unity_url": serve(no_vending)}
    Deltaic(minio.options | url).write(table, rows(1))
    variables = {name.upper(): value for name, value in minio.options.items()}
    assert Deltaic(url | {"unity_vend_credentials": "false"}, variables).read(table) == rows(1)


def test_vended_credentials_are_renewed_before_they_expire(unity, minio, serve):
    spare, expiries, late = [temporary_keys(minio) for _ in range(30)], {}, []

    def short_lived(request):
        if "credentials" not in request.path:
            return forward(request, unity.endpoint)
        keys = {name.removeprefix("aws_"): value for name, value in spare.pop().items()}
        expiry = expiries[keys["session_token"]] = time.time() + 6
        return json_reply({"aws_temp_credentials": keys, "expiration_time": int(expiry * 1000)})

    def slow_s3(request):
        if time.time() > expiries[request.headers["x-amz-security-token"]]:
            late.append(request)
        time.sleep(1.2)
        return forward(request, minio.endpoint)

    table = unity.external_table(minio.new_table())
    Deltaic({"unity_url": serve(short_lived), "aws_endpoint": serve(slow_s3)}).write(table, rows(1))
    assert len(expiries) > 1 and not late


def test_credentials_for_azure_and_gcs_are_vended_too(azurite, gcs, serve):
    cases = [
        (azurite, "azure_storage_account_key", {"azure_user_delegation_sas": {"sas_token": sas()}}),
        (gcs, "google_bearer_token", {"gcp_oauth_token": {"oauth_token": TOKEN}}),
    ]
    for store, secret, vended in cases:
        location = store.new_table()
        table = {"table_id": "1", "data_source_format": "DELTA", "storage_location": location}
        catalog = serve(lambda _, reply=table | vended: json_reply(reply))
        options = {name: value for name, value in store.options.items() if name != secret}
        Deltaic(options | {"unity_url": catalog}).write("uc://a.b.c", rows(1))
        assert Deltaic(store.options).read(location) == rows(1)


def test_a_reader_needs_a_token_and_no_right_to_write(unity, minio, serve):
    def guard(request):
        if (sent := request.headers.pop("authorization", "")) != "Bearer right":
            return refusal(401, f"bad token {sent}")
        if b"READ_WRITE" in request.body:
            return refusal(403, "PermissionDeniedException")
        return forward(request, unity.endpoint)

    table = unity.external_table(minio.new_table())
    Deltaic(unity.options).write(table, rows(1))
    options, host = {"aws_endpoint": minio.endpoint}, serve(guard)
    reader = Deltaic(options, {"DATABRICKS_HOST": host, "DATABRICKS_TOKEN": "right"})
    assert reader.read(table) == rows(1)
    message = Deltaic(options, {"UNITY_URL": host, "UNITY_TOKEN": "hidden"}).refusal("read", table)
    assert "unity_token" in message and "hidden" not in message


def test_a_write_with_credentials_for_reading_gives_the_catalogs_reason(unity, minio, serve):
    """See Databricks' "Credential vending for external system access" for the privilege."""
    keys = temporary_keys(minio, ["s3:GetObject", "s3:ListBucket"])

    def reader(request):
        if b"READ_WRITE" in request.body:
            return refusal(403, "User does not have MODIFY")
        if "credentials" in request.path:
            return json_reply({"aws_temp_credentials": {k[4:]: v for k, v in keys.items()}})
        return forward(request, unity.endpoint)

    deltaic = Deltaic(unity.options | {"unity_url": serve(reader)})
    message = deltaic.refused_write(unity.external_table(minio.new_table()))
    assert "does not have MODIFY" in message and "EXTERNAL USE SCHEMA" in message
    assert "s3:PutObject" not in message


def test_a_service_principals_token_is_renewed(unity, serve):
    """See Databricks' "Authorize service principal access with OAuth"."""
    issued, uses = [], []

    def workspace(request):
        sent = request.headers.pop("authorization")
        if request.path == "/oidc/v1/token":
            assert sent == "Basic aWQ6c2VjcmV0" and b"scope=all-apis" in request.body
            issued.append(f"token-{len(issued)}")
            return json_reply({"access_token": issued[-1], "expires_in": 3600})
        uses.append(sent)
        if uses.count(sent) > 2:
            return refusal(401, "NotAuthorizedException")
        return forward(request, unity.endpoint)

    variables = {"DATABRICKS_HOST": serve(workspace)}
    variables |= {"DATABRICKS_CLIENT_ID": "id", "DATABRICKS_CLIENT_SECRET": "secret"}
    options = {name: value for name, value in unity.options.items() if name != "unity_url"}
    deltaic, (table, _) = Deltaic(options, variables), unity.managed_table()
    deltaic.write(table, rows(1))
    assert len(issued) > 1 and deltaic.read(table) == rows(1)


def test_a_server_that_vends_only_through_the_delta_api(unity, minio, serve):
    """As the server's `TemporaryTableCredentialsService` and api/delta.yaml say."""
    table, location = unity.managed_table()
    names = ["s3.access-key-id", "s3.secret-access-key", "s3.session-token"]
    keys = dict(zip(names, temporary_keys(minio).values(), strict=True))
    entries = [
        {"prefix": minio.root, "config": dict.fromkeys(names, "wrong")},
        {"prefix": location, "config": keys},
        {"prefix": f"{location}/other", "config": dict.fromkeys(names, "wrong")},
    ]

    def delta_only(request):
        if request.path.endswith("/temporary-table-credentials"):
            return refusal(400, "disabled when server.managed-table.use-delta-api-only=true")
        if request.path.endswith("/credentials"):
            assert request.query == {"operation": "READ_WRITE"}
            return json_reply({"storage-credentials": entries})
        return forward(request, unity.endpoint)

    deltaic = Deltaic(unity.options | {"unity_url": serve(delta_only)})
    deltaic.write(table, rows(1))
    assert deltaic.read(table) == rows(1)


def test_a_table_in_r2(minio, serve):
    """See `r2_temp_credentials` in Databricks' "Generate a temporary table credential"."""
    location = minio.new_table()
    in_r2 = location.replace(minio.root, f"r2://{BUCKET}@account.r2.cloudflarestorage.com")
    table = {"table_id": "1", "data_source_format": "DELTA", "storage_location": in_r2}
    table["r2_temp_credentials"] = {k[4:]: v for k, v in temporary_keys(minio).items()}
    options = {"unity_url": serve(lambda _: json_reply(table)), "aws_endpoint": minio.endpoint}
    Deltaic(options).write("uc://a.b.c", rows(1))
    assert Deltaic(minio.options).read(location) == rows(1)


def test_a_wrong_name_says_what_is_wrong(unity):
    deltaic = Deltaic(unity.options)
    assert "no such table" in deltaic.refused_write("uc://main.shop.absent")
    assert "uc://catalog.schema.table" in deltaic.refusal("read", "uc://main.shop")
    assert "unity_url" in Deltaic().refusal("read", "uc://main.shop.orders")


def test_commits_to_a_managed_table_are_ratified_and_published(unity, minio):
    deltaic, (table, location) = Deltaic(unity.options), unity.managed_table()
    assert deltaic.read(table) == []
    for id in range(5):
        deltaic.write(table, rows(id, id + 10), "--writer-id=job", f"--epoch={id}")
    deltaic.write(table, rows(99), "--writer-id=job", "--epoch=4")
    deltaic("delete", table, "--where=id >= 10")
    assert deltaic.read(table) == rows(*range(5))
    assert deltaic.read(table, "--version=1") == rows(0, 10)
    state = unity.state(table)
    assert (state["latest-table-version"], state.get("commits") or []) == (6, [])
    assert published(minio, location) == list(range(7))
    assert any(".checkpoint." in name for name in log_files(minio, location))
    deltaic("verify", table, "--data")


def test_the_catalog_learns_of_new_columns_properties_and_features(unity):
    deltaic, (table, _) = Deltaic(unity.options), unity.managed_table()
    deltaic.write(table, [{"id": 1, "tags": [{"k": "v"}]}], "--evolve")
    deltaic("alter", table, "SET TBLPROPERTIES ('a' = '1', 'delta.enableChangeDataFeed' = 'true')")
    deltaic("alter", table, "UNSET TBLPROPERTIES ('a')")
    metadata = unity.state(table)["metadata"]
    assert metadata["columns"]["fields"][1]["type"]["element-type"]["fields"][0]["name"] == "k"
    assert metadata["properties"]["delta.feature.changeDataFeed"] == "supported"
    assert metadata["properties"]["delta.enableChangeDataFeed"] == "true"
    assert "a" not in metadata["properties"]


def test_unpublished_commits_are_read_and_a_full_backlog_is_published(unity, minio, serve):
    def cannot_publish(request):
        if request.method == "PUT" and re.search(r"/_delta_log/\d{20}\.json$", request.path):
            return xml_error(403, "AccessDenied")
        return forward(request, minio.endpoint)

    deltaic, (table, location) = Deltaic(unity.options), unity.managed_table()
    hindered = Deltaic(unity.options | {"aws_endpoint": serve(cannot_publish)})
    for id in range(10):
        assert hindered.write(table, rows(id))["version"] == id + 1
    assert published(minio, location) == [0]
    assert deltaic.read(table) == rows(*range(10))
    assert len(deltaic.report("history", table)) == 11
    deltaic.attempt("checkpoint", table)
    assert not any(".checkpoint." in name for name in log_files(minio, location))
    assert "s3:PutObject" in hindered.refused_write(table)
    deltaic.write(table, rows(10))
    assert published(minio, location) == list(range(12))


def test_a_managed_table_refuses_its_path_and_forbidden_maintenance(unity, minio):
    deltaic, (table, location) = Deltaic(unity.options), unity.managed_table()
    for id in range(2):
        deltaic.write(table, rows(id))
    by_path = Deltaic(minio.options)
    refusals = [
        by_path.refusal("read", location),
        by_path.refused_write(location),
        by_path.refused_write(location, "--mode=reset"),
        deltaic.refusal("vacuum", table, "--retain=0s", "--force"),
        deltaic.refusal("optimize", table),
        deltaic.refused_write(table, "--mode=reset"),
    ]
    assert all("catalog" in message for message in refusals), refusals
    deltaic("checkpoint", table)
    assert (deltaic.version(table), deltaic.read(table)) == (2, rows(0, 1))


@pytest.mark.parametrize(
    "lie", ["ratifies then 500", "ratifies then 503", "ratifies then drops", "500", "503", "429"]
)
def test_a_misreported_commit_lands_once(unity, serve, lie):
    lied = []

    def liar(request):
        if b"add-commit" not in request.body or lied:
            return forward(request, unity.endpoint)
        lied.append(json.loads(request.body))
        if lie.startswith("ratifies"):
            forward(request, unity.endpoint)
        return None if lie.endswith("drops") else refusal(int(lie[-3:]), "AsTheTestAsked")

    deltaic, (table, _) = Deltaic(unity.options | {"unity_url": serve(liar)}), unity.managed_table()
    assert deltaic.write(table, rows(1))["version"] == 1
    assert lied and (deltaic.version(table), deltaic.read(table)) == (1, rows(1))


@pytest.mark.parametrize(
    "busy", [(409, "UpdateRequirementConflictException"), (429, "TooManyRequestsException")]
)
def test_a_busy_catalog_is_waited_for_and_leaves_no_doubt(unity, serve, busy):
    """The server's `DeltaCommitRepository` answers that 409 when a wait for a lock runs out."""
    refusals = [busy] * 3

    def busy_at_first(request):
        if b"add-commit" in request.body and refusals:
            return refusal(*refusals.pop())
        return forward(request, unity.endpoint)

    options, (table, _) = unity.options | {"unity_url": serve(busy_at_first)}, unity.managed_table()
    assert Deltaic(options).write(table, rows(1))["version"] == 1
    refusals.extend([busy] * 100)
    message = Deltaic(options | {"retry_timeout": "1s"}).refused_write(table)
    assert "too busy" in message and Deltaic(options).version(table) == 1


def test_nothing_is_committed_to_another_table_that_took_the_name(unity, serve):
    (table, _), (successor, _) = unity.managed_table(), unity.managed_table()
    swapped = []

    def swaps_before_the_commit(request):
        swapped.extend([request] if b"add-commit" in request.body else [])
        if swapped:
            request.target = request.target.replace(table.split(".")[2], successor.split(".")[2])
        return forward(request, unity.endpoint)

    deltaic = Deltaic(unity.options | {"unity_url": serve(swaps_before_the_commit)})
    assert "another now has its name" in deltaic.refused_write(table)
    assert Deltaic(unity.options).version(successor) == 0


def test_racing_writers_on_a_managed_table_lose_nothing(unity, minio):
    deltaic, (table, location) = Deltaic(unity.options), unity.managed_table()
    assert deltaic.race(table, 8, 5) == list(range(1, 41))
    assert deltaic.read(table) == rows(*range(40))
    assert published(minio, location) == list(range(41))
