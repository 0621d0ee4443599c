"""Checkpoints: signed tree heads, as c2sp.org/tlog-checkpoint defines them."""

import re
from base64 import b64decode, b64encode
from dataclasses import dataclass
from typing import Self

from agentdash.evidence.faults import Fault
from agentdash.evidence.notes import PublicKey, Signer

_TEXT = re.compile(r"(.+)\n(0|[1-9][0-9]{0,17})\n([A-Za-z0-9+/]{43}=)\n")


@dataclass(frozen=True)
class Checkpoint:
    origin: str
    size: int
    root: bytes
    note: str

    @classmethod
    def sign(cls, signer: Signer, size: int, root: bytes) -> Self:
        origin = signer.key.name
        return cls(
            origin, size, root, signer.sign(f"{origin}\n{size}\n{b64encode(root).decode()}\n")
        )

    @classmethod
    def parse(cls, note: str, what: str = "the checkpoint") -> Self:
        """Read a checkpoint without looking at its signature."""
        if not (match := _TEXT.match(note)):
            raise Fault(f"There is no origin, size and root hash at the start of {what}.")
        return cls(match[1], int(match[2]), b64decode(match[3]), note)

    @classmethod
    def open(cls, note: str, key: PublicKey, what: str = "the checkpoint") -> Self:
        """Read a checkpoint that `key` signed for its own log."""
        checkpoint = cls.parse(note, what)
        key.open(note, what)
        if checkpoint.origin != key.name:
            raise Fault(f"The origin of {what} is {checkpoint.origin}, not {key.name}.")
        return checkpoint
