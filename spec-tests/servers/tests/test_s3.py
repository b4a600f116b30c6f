"""What is special about Amazon S3, played by proxies in front of MinIO."""

import base64
import random
import re

import pytest
from harness.command import Deltaic, rows
from harness.minio import create_public_bucket, temporary_keys
from harness.process import free_port
from harness.web import Reply, forward, xml_error


def large_rows():
    """More than one part of an upload."""
    noise = random.Random(1)
    return [{"id": id, "s": base64.b64encode(noise.randbytes(9000)).decode()} for id in range(1000)]


def test_a_key_may_hold_the_name_of_a_fault(minio, serve):
    """See "CompleteMultipartUpload" and "DeleteObjects": a 200 repeats keys, or holds an error."""
    failed = set()

    def fails_each_post_once(request):
        if request.method == "POST" and request.target not in failed:
            failed.add(request.target)
            return xml_error(200, "InternalError")
        return forward(request, minio.endpoint)

    deltaic = Deltaic(minio.options | {"aws_endpoint": serve(fails_each_post_once)})
    table = minio.new_table() + "/InternalError/SlowDown"
    deltaic.write(table, large_rows())
    deltaic.write(table, [{"id": 1, "s": ""}], "--mode=overwrite")
    deltaic("vacuum", table, "--retain=0s", "--force")
    assert "does not exist" in deltaic.refusal("read", table, "--version=0")
    deltaic.write(table, rows(2), "--mode=reset")
    assert deltaic.read(table) == rows(2) and any("uploadId" in target for target in failed)


@pytest.mark.parametrize("name", ["minio", "azurite", "gcs"])
def test_a_key_that_is_no_path_is_passed_over(request, serve, name):
    """See "Naming Amazon S3 objects": any text is a key. MinIO stores none of these."""
    store = request.getfixturevalue(name)
    odd = ["a//b", "./a", "../a", "a&#x1;b", "a&#10;b", "_delta_log//0.json", "folder/"]

    def with_odd_keys(request):
        reply = forward(request, store.endpoint)
        pattern = r"<Contents>.*?</Contents>|<Blob>.*?</Blob>"
        if entry := re.search(pattern, text := reply.body.decode(errors="replace")):
            prefix = request.query["prefix"]
            more = (re.sub("(<Key>|<Name>)[^<]*", rf"\g<1>{prefix}{key}", entry[0]) for key in odd)
            reply.body = text.replace(entry[0], entry[0] + "".join(more)).encode()
            reply.headers.pop("content-length", None)
        return reply

    proxy, table = serve(with_odd_keys), store.new_table()
    deltaic = Deltaic({k: v.replace(store.endpoint, proxy) for k, v in store.options.items()})
    deltaic.write(table, rows(1))
    deltaic.write(table, rows(2), "--mode=overwrite")
    deltaic("vacuum", table, "--retain=0s", "--force")
    assert "does not exist" in deltaic.refusal("read", table, "--version=0")
    deltaic.write(table, rows(3), "--mode=reset")
    assert deltaic.read(table) == rows(3)


@pytest.mark.parametrize("status", [301, 307, 400])
def test_the_region_of_a_bucket_is_discovered(minio, serve, status):
    """See "Error responses": PermanentRedirect, TemporaryRedirect, AuthorizationHeaderMalformed."""
    misdirected = []

    def regional(request):
        if "/eu-north-1/s3/" in request.headers["authorization"]:
            return forward(request, minio.endpoint)
        misdirected.append(request)
        if status == 400:
            return Reply(400, b"<Error><Code>Malformed</Code><Region>eu-north-1</Region></Error>")
        return Reply(status, headers={"x-amz-bucket-region": "eu-north-1"})

    options = minio.options | temporary_keys(minio) | {"aws_endpoint": serve(regional)}
    table = minio.new_table()
    Deltaic(options).write(table, rows(1))
    assert 1 <= len(misdirected) <= 2
    assert Deltaic(minio.options).read(table) == rows(1)


@pytest.mark.parametrize(
    ("option", "value", "header"),
    [
        ("aws_sse_kms_key_id", "my-key", "x-amz-server-side-encryption-aws-kms-key-id"),
        ("aws_sse_customer_key_base64", "a2V5", "x-amz-server-side-encryption-customer-key"),
    ],
)
def test_a_key_for_encryption_is_used_without_naming_its_kind(minio, serve, option, value, header):
    """See "Specifying server-side encryption with AWS KMS", and "with customer-provided keys"."""
    bucket, keys = option.split("_")[2], []

    def encrypting(request):
        keys.extend([request.headers.get(header)] if request.method == "PUT" else [])
        request.headers = {k: v for k, v in request.headers.items() if "-encryption" not in k}
        return forward(request, minio.endpoint)

    create_public_bucket(minio, bucket)
    options = {"aws_endpoint": serve(encrypting), "aws_skip_signature": "true", option: value}
    Deltaic(options).write(f"s3://{bucket}/t", rows(1))
    assert set(keys) == {value}
    mixed = Deltaic(options | {"aws_server_side_encryption": "AES256"})
    assert "does not go with" in mixed.refused_write(f"s3://{bucket}/t")


def test_a_denied_read_names_the_right_to_list_too(minio, serve):
    """See "GetObject": without s3:ListBucket, a key that does not exist is a 403."""

    def without_list(request):
        reply = forward(request, minio.endpoint)
        return xml_error(403, "AccessDenied") if reply.status == 404 else reply

    deltaic = Deltaic(minio.options | {"aws_endpoint": serve(without_list)})
    assert "s3:ListBucket" in deltaic.refused_write(minio.new_table())


def test_a_denied_upload_to_google_names_the_right_to_upload_in_parts(gcs, serve):
    """See "IAM permissions for XML requests"."""

    def without_parts(request):
        if "uploads" in request.query:
            return xml_error(403, "AccessDenied")
        return forward(request, gcs.endpoint)

    deltaic = Deltaic(gcs.options | {"google_base_url": serve(without_parts)})
    said = deltaic.refusal("write", gcs.new_table(), "-", "--format=ndjson", input=large_rows())
    assert "storage.multipartUploads.create" in said


def test_a_read_follows_a_redirect_to_a_cache_without_credentials(minio, serve):
    create_public_bucket(minio, "cached")
    Deltaic(minio.options).write("s3://cached/t", rows(1))

    def gateway(request):
        if request.path.endswith(".parquet"):
            return Reply(302, headers={"location": minio.endpoint + request.path})
        return forward(request, minio.endpoint)

    deltaic = Deltaic(minio.options | {"aws_endpoint": serve(gateway)})
    assert deltaic.read("s3://cached/t") == rows(1)


def test_the_options_of_a_program_that_was_written_for_deltalake(minio):
    options = {
        "AWS_ENDPOINT_URL": minio.endpoint,
        "AWS_ACCESS_KEY_ID": minio.options["aws_access_key_id"],
        "AWS_SECRET_ACCESS_KEY": minio.options["aws_secret_access_key"],
        "AWS_STORAGE_ALLOW_HTTP": "true",
        "AWS_S3_ALLOW_UNSAFE_RENAME": "true",
        "AWS_S3_ADDRESSING_STYLE": "path",
        "conditional_put": "etag",
        "timeout": "120s",
    }
    table = minio.new_table()
    Deltaic(options).write(table, rows(1))
    assert Deltaic(options).read(table) == rows(1)
    said = Deltaic(options | {"AWS_S3_LOCKING_PROVIDER": "dynamodb"}).refused_write(table)
    assert "cannot see a lock in DynamoDB" in said


def test_an_endpoint_that_is_down_is_named(minio):
    address = f"127.0.0.1:{free_port()}"
    deltaic = Deltaic(minio.options | {"aws_endpoint": f"http://{address}"})
    assert address in deltaic.refusal("read", minio.new_table())
