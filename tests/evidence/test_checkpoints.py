import pytest

from agentdash.evidence.checkpoints import Checkpoint
from agentdash.evidence.faults import Fault
from agentdash.evidence.notes import PublicKey, Signer

# The published example of golang.org/x/mod/sumdb/note (BSD licence).
PRIVATE = "PRIVATE+KEY+PeterNeumann+c74f20a3+AYEKFALVFGyNhPJEMzD1QIDr+Y7hfZx09iUvxdXHKDFz"
PUBLIC = "PeterNeumann+c74f20a3+ARpc2QcUPDhMQegwxbzhKqiBfsVkmqq/LDE4izWy10TW"
TEXT = (
    "If you think cryptography is the answer to your problem,\n"
    "then you don't know what your problem is.\n"
)
NOTE = (
    f"{TEXT}\n— PeterNeumann x08go/ZJkuBS9UG/SffcvIAQxVBtiFupLLr8pAcElZInNIuGUgYN1FFYC2pZSNXgKvqf"
    "qdngotpRZb6KE6RyyBwJnAM=\n"
)
SIGNER = Signer("example.test/log", bytes(32))
CHECKPOINT = Checkpoint.sign(SIGNER, 12, bytes(range(32)))


def test_notes_and_keys_match_the_reference_implementation():
    signer = Signer.parse(PRIVATE)
    assert (signer.reveal(), str(signer.key), signer.sign(TEXT)) == (PRIVATE, PUBLIC, NOTE)
    assert PublicKey.parse(PUBLIC).open(NOTE, "the note") == TEXT


def test_a_checkpoint_is_origin_size_and_root():
    text = "example.test/log\n12\nAAECAwQFBgcICQoLDA0ODxAREhMUFRYXGBkaGxwdHh8=\n"
    assert CHECKPOINT.note == SIGNER.sign(text)
    assert Checkpoint.open(CHECKPOINT.note, SIGNER.key) == CHECKPOINT


def test_a_checkpoint_with_any_character_changed_is_refused():
    for at in range(len(CHECKPOINT.note)):
        other = "9" if CHECKPOINT.note[at] != "9" else "A"
        with pytest.raises(Fault):
            Checkpoint.open(CHECKPOINT.note[:at] + other + CHECKPOINT.note[at + 1 :], SIGNER.key)


def test_a_cosignature_is_ignored():
    cosigned = CHECKPOINT.note + NOTE.splitlines(keepends=True)[-1]
    assert Checkpoint.open(cosigned, SIGNER.key).size == 12


def test_another_key_of_the_same_name_does_not_open_a_checkpoint():
    with pytest.raises(Fault, match="no signature by the key"):
        Checkpoint.open(CHECKPOINT.note, Signer(SIGNER.key.name, b"\x01" * 32).key)


@pytest.mark.parametrize("text", ["", PRIVATE, PUBLIC[:-1], PUBLIC.replace("c74f", "0000")])
def test_a_damaged_key_is_refused(text):
    with pytest.raises(Fault, match="The key"):
        PublicKey.parse(text)
