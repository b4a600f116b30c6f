"""Replies of the services that issue credentials, from their API references."""

import json
import time
from datetime import UTC, datetime
from hashlib import sha1
from pathlib import Path
from urllib.parse import parse_qsl

from .web import Reply, Request, json_reply

ROLE = "arn:aws:iam::000000000000:role/writer"

Keys = dict[str, str]


def form(request: Request) -> dict[str, str]:
    return dict(parse_qsl(request.body.decode()))


def in_seconds(seconds: int) -> str:
    return datetime.fromtimestamp(time.time() + seconds, UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")


def as_aws_prints(keys: Keys, lifetime: int = 3600) -> dict[str, str]:
    names = ["AccessKeyId", "SecretAccessKey", "SessionToken", "Expiration"]
    return dict(zip(names, [*keys.values(), in_seconds(lifetime)], strict=True))


def sts_reply(request: Request, keys: Keys, lifetime: int = 3600) -> Reply:
    action = form(request)["Action"]
    fields = "".join(f"<{k}>{v}</{k}>" for k, v in as_aws_prints(keys, lifetime).items())
    result = f"<{action}Result><Credentials>{fields}</Credentials></{action}Result>"
    return Reply(200, f"<{action}Response>{result}</{action}Response>".encode())


def machine_reply(request: Request, keys: Keys) -> Reply:
    """The metadata service of an EC2 instance, or a container's endpoint."""
    if request.method == "PUT":
        return Reply(200, b"SECRET-of-imds", {"x-aws-ec2-metadata-token-ttl-seconds": "21600"})
    if request.path.endswith("/security-credentials/"):
        return Reply(200, b"writer")
    printed = as_aws_prints(keys)
    printed["Token"] = printed.pop("SessionToken")
    return json_reply(printed)


def sso_reply(keys: Keys) -> Reply:
    names = ["accessKeyId", "secretAccessKey", "sessionToken"]
    expiry = {"expiration": int(time.time() + 3600) * 1000}
    return json_reply({"roleCredentials": dict(zip(names, keys.values(), strict=True)) | expiry})


def web_identity(folder: Path, sts: str, token: str = "pod-token") -> dict[str, str]:
    """The variables that EKS gives a pod."""
    (folder / "token").write_text(f"{token}\n")
    return {
        "AWS_ROLE_ARN": ROLE,
        "AWS_WEB_IDENTITY_TOKEN_FILE": str(folder / "token"),
        "AWS_ENDPOINT_URL_STS": sts,
    }


def aws_config(folder: Path, text: str, profile: str = "default") -> dict[str, str]:
    (folder / ".aws").mkdir(exist_ok=True)
    (folder / ".aws/config").write_text(text)
    return {"HOME": str(folder), "AWS_PROFILE": profile}


def signed_on(folder: Path, portal: str, token: str, lifetime: int = 3600) -> dict[str, str]:
    """What `aws sso login` leaves behind."""
    cache = folder / ".aws/sso/cache"
    cache.mkdir(parents=True, exist_ok=True)
    cached = {"accessToken": token, "expiresAt": in_seconds(lifetime)}
    (cache / f"{sha1(b'corp').hexdigest()}.json").write_text(json.dumps(cached))
    config = "[profile work]\nsso_session = corp\nsso_account_id = 1\nsso_role_name = Writer\n"
    config += f"[sso-session corp]\nsso_region = eu-west-1\nsso_start_url = {portal}\n"
    endpoints = {"AWS_ENDPOINT_URL_SSO": portal, "AWS_ENDPOINT_URL_SSO_OIDC": portal}
    return aws_config(folder, config, "work") | endpoints


def external_account(folder: Path, token_url: str, **fields: object) -> dict[str, str]:
    """What `gcloud iam workload-identity-pools create-cred-config` writes."""
    account = {"type": "external_account", "audience": "//pool", "token_url": token_url}
    account["subject_token_type"] = "urn:ietf:params:oauth:token-type:jwt"
    (folder / "account.json").write_text(json.dumps(account | fields))
    return {"GOOGLE_APPLICATION_CREDENTIALS": str(folder / "account.json")}
