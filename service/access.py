"""Who may use the service."""

import hmac
import logging
import secrets
import tempfile
from contextlib import suppress
from dataclasses import dataclass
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


def _is_among(offered: bytes, keys: tuple[bytes, ...]) -> bool:
    return any(hmac.compare_digest(offered, key) for key in keys)


@dataclass(frozen=True)
class Access:
    keys: tuple[bytes, ...]
    read_keys: tuple[bytes, ...]
    hosts: frozenset[str] | None
    """The names, beside loopback's, that a server without keys answers to. None is any."""

    @classmethod
    def of(cls, settings: Settings) -> "Access":
        keys, exposed = settings.api_keys, not is_loopback(settings.host)
        if not keys and (settings.read_keys or (exposed and not settings.allow_anonymous)):
            keys = (_own_key(settings.data_dir / "api-key"),)
        hosts = frozenset(host.lower() for host in settings.allowed_hosts)
        encoded = [tuple(key.encode() for key in some) for some in (keys, settings.read_keys)]
        return cls(encoded[0], encoded[1], None if exposed and not hosts else hosts)

    def check_key(self, authorization: bytes, writes: bool) -> None:
        scheme, _, offered = authorization.partition(b" ")
        if scheme.lower() != b"bearer":
            raise Unauthorised("This server needs a key: send the header `Authorization: Bearer KEY`.")
        if _is_among(offered.strip(), self.keys):
            return
        if not _is_among(offered.strip(), self.read_keys):
            raise Unauthorised("The key is not one of this server's.")
        if writes:
            raise Forbidden(f"This key may only read, predict and score. Use one of {variable('api_keys')}.")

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
