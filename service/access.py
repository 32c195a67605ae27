"""Who may use the service."""

import hashlib
import hmac
import logging
import secrets
import tempfile
from contextlib import suppress
from dataclasses import dataclass, field
from enum import IntEnum
from functools import cached_property
from pathlib import Path

from kernelwright.core.errors import quoted
from kernelwright.service.errors import CannotStart, Forbidden, Unauthorised
from kernelwright.service.settings import Settings, is_loopback, variable
from kernelwright.service.store.folder import sync

log = logging.getLogger(__name__)


def _own_key(path: Path) -> str:
    """The key kept in the data folder. It is made whole, owner-only and once, however many servers start together."""
    if not path.exists():
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile("w", dir=path.parent) as draft, suppress(FileExistsError):
            print(secrets.token_urlsafe(32), file=draft, flush=True)
            sync(Path(draft.name))
            path.hardlink_to(draft.name)
        sync(path.parent)
    if not (key := path.read_text().strip()):
        raise CannotStart(f"{path} is empty. Delete it to have a new key made, or set {variable('api_keys')}.")
    log.warning("Requests need the header `Authorization: Bearer KEY`. The key is in %s", path.resolve())
    return key


class Right(IntEnum):
    """Each includes those before it."""

    PREDICT = 1
    READ = 2
    WRITE = 3


_MAY_ONLY = {
    Right.PREDICT: f"predict, for rows that it sends. Use one of {variable('read_keys')} or {variable('api_keys')}",
    Right.READ: f"read, predict and score. Use one of {variable('api_keys')}",
}


@dataclass(frozen=True)
class Key:
    secret: bytes = field(repr=False)
    right: Right

    @cached_property
    def fingerprint(self) -> str:
        """Names the key in the log."""
        return hashlib.sha256(self.secret).hexdigest()[:8]

    def require(self, right: Right) -> None:
        if self.right < right:
            raise Forbidden(f"This key may only {_MAY_ONLY[self.right]}.")


@dataclass(frozen=True)
class Access:
    keys: tuple[Key, ...]
    """Those with the most rights come first."""
    hosts: frozenset[str] | None
    """The names, beside loopback's, that a server without keys answers to. None is any."""

    @classmethod
    def of(cls, settings: Settings) -> "Access":
        full, exposed = settings.api_keys, not is_loopback(settings.host)
        if not full and (settings.read_keys or settings.predict_keys or (exposed and not settings.allow_anonymous)):
            full = (_own_key(settings.data_dir / "api-key"),)
        given = {Right.WRITE: full, Right.READ: settings.read_keys, Right.PREDICT: settings.predict_keys}
        keys = tuple(Key(secret.encode(), right) for right in given for secret in given[right])
        hosts = frozenset(host.lower() for host in settings.allowed_hosts)
        return cls(keys, None if exposed and not hosts else hosts)

    def identify(self, authorization: bytes) -> Key:
        scheme, _, offered = authorization.partition(b" ")
        if scheme.lower() != b"bearer":
            raise Unauthorised("This server needs a key: send the header `Authorization: Bearer KEY`.")
        for key in self.keys:
            if hmac.compare_digest(offered.strip(), key.secret):
                return key
        raise Unauthorised("The key is not one of this server's.")

    def check_site(self, host: str, origin: str | None) -> None:
        """With no key to stop it, any web page could drive the server: directly, or by pointing its own name here."""
        name = host[1:].partition("]")[0] if host.startswith("[") else host.partition(":")[0]
        if self.hosts is not None and name not in self.hosts and not is_loopback(name):
            raise Forbidden(
                f"The Host {quoted(host)} is refused: without a key this server answers to loopback names only. "
                f"Use localhost, add the name to {variable('allowed_hosts')}, or set {variable('api_keys')}."
            )
        if origin is not None and origin not in (f"http://{host}", f"https://{host}"):
            raise Forbidden(
                f"The Origin {quoted(origin)} is refused: without a key, only this server's own page may call it."
            )
