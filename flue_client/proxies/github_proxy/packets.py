"""The parts of git's push protocol that the proxy reads and writes: see gitprotocol-pack(5)."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import IO

MAX_UPDATES = 100
_UPDATE = re.compile(r"([0-9a-f]{40}|[0-9a-f]{64}) ([0-9a-f]{40}|[0-9a-f]{64}) (refs/\S+)")
_SHALLOW = re.compile(r"shallow [0-9a-f]{40,64}")


@dataclass(frozen=True)
class Update:
    """One ref that a push asks to move."""

    old: str
    new: str
    ref: str

    @property
    def creates(self) -> bool:
        return not self.old.strip("0")

    @property
    def deletes(self) -> bool:
        return not self.new.strip("0")


def read_updates(body: IO[bytes]) -> tuple[list[Update], list[str]]:
    """The ref updates and capabilities, leaving `body` at the pack. Raises `ValueError`."""
    updates, capabilities = [], []
    for packet in _packets(body):
        line, _, features = packet.decode().removesuffix("\n").partition("\0")
        capabilities += features.split()
        if found := _UPDATE.fullmatch(line):
            updates.append(Update(*found.groups()))
        elif not _SHALLOW.fullmatch(line):
            raise ValueError("it holds something other than ref updates, such as a signature")
        if len(updates) > MAX_UPDATES:
            raise ValueError(f"it updates more than {MAX_UPDATES} refs")
    return updates, capabilities


def report(updates: Sequence[Update], capabilities: Sequence[str], refusal: str = "") -> bytes:
    """The server's verdict, in the form that the client asked for."""
    lines = [f"ng {it.ref} {refusal}" if refusal else f"ok {it.ref}" for it in updates]
    packets = [*(_packet(f"{line}\n".encode()) for line in ["unpack ok", *lines]), b"0000"]
    if "side-band-64k" in capabilities:
        packets = [*(_packet(b"\x01" + packet) for packet in packets), b"0000"]
    return b"".join(packets)


def _packets(body: IO[bytes]) -> Iterator[bytes]:
    while (head := body.read(4)) != b"0000":
        if not re.fullmatch(rb"[0-9a-f]{4}", head) or int(head, 16) <= 4:
            raise ValueError("it is not in git's format")
        yield body.read(int(head, 16) - 4)


def _packet(data: bytes) -> bytes:
    return b"%04x%b" % (len(data) + 4, data)
