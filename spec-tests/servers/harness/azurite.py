"""Azurite, for Azure Blob Storage."""

import base64
import hmac
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlencode

from .install import CACHE
from .process import free_port, is_listening, running
from .store import Store
from .web import Request, forward

ACCOUNT, KEY, CONTAINER = "test", "dGVzdA==", "tables"


def sas(permissions: str = "rwdlac") -> str:
    """An account SAS."""
    version, expiry = "2020-12-06", "2099-01-01T00:00:00Z"
    signed = "\n".join([ACCOUNT, permissions, "b", "sco", "", expiry, "", "", version, "", ""])
    signature = base64.b64encode(hmac.digest(base64.b64decode(KEY), signed.encode(), "sha256"))
    return urlencode(dict(sv=version, ss="b", srt="sco", sp=permissions, se=expiry, sig=signature))


@contextmanager
def start(directory: Path) -> Iterator[Store]:
    port = free_port()
    endpoint = f"http://127.0.0.1:{port}"
    command = [str(CACHE / "azurite/node_modules/.bin/azurite-blob")]
    command += ["--blobHost", "127.0.0.1", "--blobPort", str(port)]
    command += ["--inMemoryPersistence", "--disableTelemetry", "--silent", "--skipApiVersionCheck"]
    accounts = f"{ACCOUNT}:{KEY}"
    with running(command, directory, lambda _: is_listening(port), AZURITE_ACCOUNTS=accounts):
        create = Request("PUT", f"/{ACCOUNT}/{CONTAINER}?restype=container&{sas()}")
        created = forward(create, endpoint)
        assert created.status == 201, created
        options = {
            "azure_storage_endpoint": f"{endpoint}/{ACCOUNT}",
            "azure_storage_account_name": ACCOUNT,
            "azure_storage_account_key": KEY,
        }
        yield Store(f"az://{CONTAINER}", endpoint, options)
