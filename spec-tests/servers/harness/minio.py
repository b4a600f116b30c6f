"""MinIO, for S3."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import boto3  # type: ignore[import-untyped,import-not-found,unused-ignore]

from .install import CACHE
from .process import free_port, is_listening, running
from .store import Store
from .web import Request, forward

KEY, SECRET, BUCKET = "testkey", "testsecret", "tables"


def client(endpoint: str, service: str = "s3") -> Any:
    return boto3.client(
        service,
        endpoint_url=endpoint,
        region_name="us-east-1",
        aws_access_key_id=KEY,
        aws_secret_access_key=SECRET,
    )


def policy(actions: list[str], bucket: str = "*", **extra: str) -> str:
    resources = [f"arn:aws:s3:::{bucket}", f"arn:aws:s3:::{bucket}/*"]
    statement = {"Effect": "Allow", "Action": actions, "Resource": resources, **extra}
    return json.dumps({"Version": "2012-10-17", "Statement": [statement]})


def create_public_bucket(minio: Store, bucket: str) -> None:
    """A bucket that anyone may read and write without a signature."""
    s3 = client(minio.endpoint)
    s3.create_bucket(Bucket=bucket)
    s3.put_bucket_policy(Bucket=bucket, Policy=policy(["s3:*"], bucket, Principal="*"))


def temporary_keys(minio: Store, actions: list[str] | None = None) -> dict[str, str]:
    """Keys with a session token from MinIO's own STS, as storage options."""
    keys = client(minio.endpoint, "sts").assume_role(
        RoleArn="arn:aws:iam::000000000000:role/test",
        RoleSessionName="test",
        Policy=policy(actions or ["s3:*"]),
    )["Credentials"]
    return {
        "aws_access_key_id": keys["AccessKeyId"],
        "aws_secret_access_key": keys["SecretAccessKey"],
        "aws_session_token": keys["SessionToken"],
    }


@contextmanager
def start(directory: Path) -> Iterator[Store]:
    port = free_port()
    endpoint = f"http://127.0.0.1:{port}"
    command = [str(CACHE / "minio/env/bin/minio"), "server", "data", "--certs-dir", "certs"]

    def ready(_: str) -> bool:
        health = Request("GET", "/minio/health/cluster")
        return is_listening(port) and forward(health, endpoint).status == 200

    with running(
        [*command, "--address", f"127.0.0.1:{port}"],
        directory,
        ready,
        MINIO_UPDATE="off",
        MINIO_BROWSER="off",
        MINIO_CALLHOME_ENABLE="off",
        MINIO_ROOT_USER=KEY,
        MINIO_ROOT_PASSWORD=SECRET,
    ):
        client(endpoint).create_bucket(Bucket=BUCKET)
        options = {
            "aws_endpoint": endpoint,
            "aws_allow_http": "true",
            "aws_region": "us-east-1",
            "aws_access_key_id": KEY,
            "aws_secret_access_key": SECRET,
        }
        yield Store(f"s3://{BUCKET}", endpoint, options)
