"""The Merkle tree of RFC 6962, section 2.1, and its proofs."""

from collections.abc import Callable, Iterable, Sequence
from hashlib import sha256

# (level, index): the complete subtree over 2 ** level leaves from `index * 2 ** level` on.
Subtree = tuple[int, int]
ReadHashes = Callable[[Sequence[Subtree]], list[bytes]]
Span = tuple[int, int]

EMPTY_ROOT = sha256(b"").digest()


def hash_leaf(data: bytes) -> bytes:
    return sha256(b"\x00" + data).digest()


def hash_children(left: bytes, right: bytes) -> bytes:
    return sha256(b"\x01" + left + right).digest()


def cover(start: int, end: int) -> list[Subtree]:
    """The fewest complete subtrees that hold the leaves from `start` up to `end`, left to right."""
    subtrees = []
    while start < end:
        level = (end - start).bit_length() - 1
        if start:
            level = min(level, (start & -start).bit_length() - 1)
        subtrees.append((level, start >> level))
        start += 1 << level
    return subtrees


def fold(hashes: Sequence[bytes]) -> bytes:
    """The hash over subtrees that get smaller from left to right."""
    if not hashes:
        return EMPTY_ROOT
    root = hashes[-1]
    for left in reversed(hashes[:-1]):
        root = hash_children(left, root)
    return root


class Frontier:
    """The right edge of a tree: all it takes to append and to find the root, in O(log n) space."""

    def __init__(self, size: int = 0, hashes: Iterable[bytes] = ()) -> None:
        self.size = size
        self._hashes = list(hashes)

    def append(self, digest: bytes, level: int = 0) -> list[bytes]:
        """Add a leaf or a subtree. Returns the hashes that it completes, from `level + 1` up."""
        if self.size % (1 << level):
            raise ValueError(f"No subtree of level {level} starts at leaf {self.size}")
        completed = []
        index = self.size >> level
        while index & 1:
            digest = hash_children(self._hashes.pop(), digest)
            completed.append(digest)
            index >>= 1
        self._hashes.append(digest)
        self.size += 1 << level
        return completed

    def root(self) -> bytes:
        return fold(self._hashes)


def prove_inclusion(position: int, size: int, read: ReadHashes) -> list[bytes]:
    """The audit path of section 2.1.1."""
    if not 0 <= position < size:
        raise ValueError(f"A tree of {size} leaves has no leaf {position}")
    return _hash_spans(_audit_path(position, size), read)


def check_inclusion(
    leaf: bytes, position: int, size: int, root: bytes, proof: Sequence[bytes]
) -> bool:
    if not 0 <= position < size or len(proof) != len(path := _audit_path(position, size)):
        return False
    for (start, _), sibling in zip(path, proof, strict=True):
        leaf = hash_children(sibling, leaf) if start < position else hash_children(leaf, sibling)
    return leaf == root


def prove_consistency(old_size: int, size: int, read: ReadHashes) -> list[bytes]:
    """The proof of section 2.1.2 that a tree only appended to its first `old_size` leaves."""
    if not 0 <= old_size <= size:
        raise ValueError(f"A tree of {size} leaves does not extend one of {old_size}")
    if old_size == 0:
        return []
    shared, path = _consistency_path(old_size, size)
    # A shared subtree that starts at leaf 0 is the old root, which the verifier has.
    return _hash_spans([shared, *path] if shared[0] else path, read)


def check_consistency(
    old_size: int, old_root: bytes, size: int, root: bytes, proof: Sequence[bytes]
) -> bool:
    if not 0 < old_size <= size:
        return old_size == 0 and old_root == EMPTY_ROOT and not proof
    shared, path = _consistency_path(old_size, size)
    hashes = proof if shared[0] else [old_root, *proof]
    if len(hashes) != len(path) + 1:
        return False
    old = new = hashes[0]
    for (start, _), sibling in zip(path, hashes[1:], strict=True):
        if start < old_size:
            old, new = hash_children(sibling, old), hash_children(sibling, new)
        else:
            new = hash_children(new, sibling)
    return (old, new) == (old_root, root)


def _audit_path(position: int, size: int) -> list[Span]:
    return _descend(position, size, until=lambda start, end: end - start == 1)[1]


def _consistency_path(old_size: int, size: int) -> tuple[Span, list[Span]]:
    return _descend(old_size - 1, size, until=lambda start, end: end == old_size)


def _descend(
    position: int, size: int, until: Callable[[int, int], bool]
) -> tuple[Span, list[Span]]:
    """Walk from the root towards a leaf. Returns where it stops, and the siblings upwards."""
    start, end, siblings = 0, size, []
    while not until(start, end):
        middle = start + (1 << ((end - start - 1).bit_length() - 1))
        if position < middle:
            siblings.append((middle, end))
            end = middle
        else:
            siblings.append((start, middle))
            start = middle
    return (start, end), siblings[::-1]


def _hash_spans(spans: Sequence[Span], read: ReadHashes) -> list[bytes]:
    covers = [cover(*span) for span in spans]
    hashes = iter(read([subtree for subtrees in covers for subtree in subtrees]))
    return [fold([next(hashes) for _ in subtrees]) for subtrees in covers]
