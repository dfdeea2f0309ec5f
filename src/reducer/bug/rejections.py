"""The caches of the interestingness tests. Each belongs to one bug, one set of limits and one test."""

import hashlib
from collections import defaultdict
from collections.abc import Callable, Container
from dataclasses import dataclass
from typing import NamedTuple

from reducer.bug.bug import Bug


class CacheKey(NamedTuple):
    """What a rejection holds for."""

    bug: str
    test: str


def bug_key(bug: Bug, timeout: float, max_memory: float) -> str:
    """Digests what a test's answers depend on. A limit only decides them where running past it is the bug."""
    signature = bug.signature
    limits = (float(timeout), float(max_memory)) if bug.kind.is_runaway else ()
    parts = (bug.kind.value, signature.phase, signature.signal, signature.message, sorted(signature.symptoms), limits)
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:12]


class RejectionLog:
    """All rejections of one reduction, by their keys. `on_rejected` may write them down."""

    def __init__(self, on_rejected: Callable[[CacheKey, str], None] = lambda key, digest: None) -> None:
        self.on_rejected = on_rejected
        self.digests: dict[CacheKey, set[str]] = defaultdict(set)


@dataclass(frozen=True)
class Cache:
    """One test's rejections. A wrapper also has those of the real test inside it, but never a proxy's."""

    log: RejectionLog
    key: CacheKey
    inherited: Container[str] = ()

    def __contains__(self, digest: object) -> bool:
        return digest in self.log.digests[self.key] or digest in self.inherited

    def add(self, digest: str) -> None:
        """Takes note of an uninteresting candidate."""
        self.log.digests[self.key].add(digest)
        self.log.on_rejected(self.key, digest)
