"""The four categories of attack in the DARPA data, and the kinds that belong to each."""

from collections.abc import Iterable

from sdn_guard.errors import UserError, suggest

CATEGORIES = {
    "dos": "denial of service",
    "probe": "probe",
    "r2l": "remote-to-local",
    "u2r": "user-to-root",
}
_KINDS = {
    "probe": "ipsweep mscan nmap portsweep saint satan scan portscan",
    "r2l": "ftp_write guess_passwd imap multihop named phf sendmail snmpgetattack snmpguess spy "
    "warezclient warezmaster worm xlock xsnoop bfa web-attack botnet",
    "u2r": "buffer_overflow httptunnel loadmodule perl ps rootkit sqlattack xterm",
}
_CATEGORY = {kind: name for name, kinds in _KINDS.items() for kind in (name, *kinds.split())}


def category_of(kind: str) -> str:
    """A kind that is not listed is taken to be a flood."""
    return _CATEGORY.get(kind.lower(), "dos")


def known_categories(names: Iterable[str]) -> set[str]:
    spelt = {text: name for name, title in CATEGORIES.items() for text in (name, title)}
    for name in names:
        if name.lower() not in spelt:
            hint = suggest(name, spelt) or f": there are {', '.join(CATEGORIES)}"
            raise UserError(f"no category of attack called {name}{hint}")
    return {spelt[name.lower()] for name in names}
