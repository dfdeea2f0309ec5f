"""Tells the bundles that this user's own runs have written from those that came from somewhere else."""

import hashlib
import hmac
import json
import os
import secrets
import tempfile
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path


def file_digest(path: Path) -> str:
    """Digests a file's bytes."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:32]


def record_digest(record: Mapping[str, object]) -> str:
    """Digests a record, less the fields that are made from the rest."""
    fields = {name: value for name, value in record.items() if name not in ("digests", "seal")}
    return hashlib.sha256(json.dumps(fields, sort_keys=True).encode()).hexdigest()[:32]


def of(record: Mapping[str, object]) -> str | None:
    """Signs a record, and with it the digests of its files. Gives None where no key can be kept."""
    signed = json.dumps({name: value for name, value in record.items() if name != "seal"}, sort_keys=True)
    with suppress(OSError, RuntimeError):
        return hmac.new(_key(), signed.encode(), "sha256").hexdigest()
    return None


def holds(record: Mapping[str, object]) -> bool:
    """Says whether a record is as this user's own run wrote it."""
    return record.get("seal") is not None and record["seal"] == of(record)


def _key() -> bytes:
    path = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "reduce-repro" / "key"
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        # Of two runs that start at once, both must end up with the same whole key.
        with tempfile.NamedTemporaryFile(dir=path.parent) as file, suppress(FileExistsError):
            file.write(secrets.token_bytes(32))
            file.flush()
            os.link(file.name, path)
    return path.read_bytes()
