"""A stand-in for Google Cloud Storage: a proxy that translates its XML API for MinIO.

This tests our client, and not Google's behaviour.
"""

from collections.abc import Iterator
from contextlib import contextmanager

from .minio import create_public_bucket
from .store import Store
from .web import Reply, Request, forward, serving, xml_error

BUCKET, TOKEN = "google", "test-token"


@contextmanager
def start(minio: Store) -> Iterator[Store]:
    def translate(request: Request) -> Reply:
        if request.headers.pop("authorization", None) != f"Bearer {TOKEN}":
            return xml_error(401, "AuthenticationRequired")
        if request.headers.pop("x-goog-if-generation-match", None) == "0":
            request.headers["if-none-match"] = "*"
        return forward(request, minio.endpoint)

    create_public_bucket(minio, BUCKET)
    with serving(translate) as endpoint:
        options = {"google_base_url": endpoint, "google_bearer_token": TOKEN}
        yield Store(f"gs://{BUCKET}", endpoint, options)
