"""The vectors are those of the Certificate Transparency project's tests (Apache 2.0)."""

import pytest

from agentdash.evidence import merkle

LEAVES = [
    merkle.hash_leaf(bytes.fromhex(data))
    for data in [
        "",
        "00",
        "10",
        "2021",
        "3031",
        "40414243",
        "5051525354555657",
        bytes(range(0x60, 0x70)).hex(),
    ]
]
ROOTS = [
    "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855",
    "6e340b9cffb37a989ca544e6bb780a2c78901d3fb33738768511a30617afa01d",
    "fac54203e7cc696cf0dfcb42c92a1d9dbaf70ad9e621f4bd8d98662f00e3c125",
    "aeb6bcfe274b70a14fb067a5e5578264db0fa9b51af5e0ba159158f329e06e77",
    "d37ee418976dd95753c1c73862b9398fa2a2cf9b4ff0fdfe8b30cd95209614b7",
    "4e3bbb1f7b478dcfe71fb631631519a3bca12c9aefca1612bfce4c13a86264d4",
    "76e67dadbcdf1e10e1b74ddc608abd2f98dfb16fbce75277b5232a127f2087ef",
    "ddb89be403809e325750d3d263cd78929c2942b7942a34b77e122c9594a74c8c",
    "5dc9da79a70659a9ad559cb701ded9a2ab9d823aad2f4960cfe370eff4604328",
]
AUDIT_PATHS = {
    (0, 1): [],
    (0, 8): [
        "96a296d224f285c67bee93c30f8a309157f0daa35dc5b87e410b78630a09cfc7",
        "5f083f0a1a33ca076a95279832580db3e0ef4584bdff1f54c8a360f50de3031e",
        "6b47aaf29ee3c2af9af889bc1fb9254dabd31177f16232dd6aab035ca39bf6e4",
    ],
    (5, 8): [
        "bc1a0643b12e4d2d7c77918f44e0f4f79a838b6cf9ec5b5c283e1f4d88599e6b",
        "ca854ea128ed050b41b35ffc1b87b8eb2bde461e9e3b5596ece6b9d5975a0ae0",
        "d37ee418976dd95753c1c73862b9398fa2a2cf9b4ff0fdfe8b30cd95209614b7",
    ],
    (2, 3): ["fac54203e7cc696cf0dfcb42c92a1d9dbaf70ad9e621f4bd8d98662f00e3c125"],
    (1, 5): [
        "6e340b9cffb37a989ca544e6bb780a2c78901d3fb33738768511a30617afa01d",
        "5f083f0a1a33ca076a95279832580db3e0ef4584bdff1f54c8a360f50de3031e",
        "bc1a0643b12e4d2d7c77918f44e0f4f79a838b6cf9ec5b5c283e1f4d88599e6b",
    ],
}
CONSISTENCY_PROOFS = {
    (1, 1): [],
    (1, 8): AUDIT_PATHS[0, 8],
    (6, 8): [
        "0ebc5d3437fbe2db158b9f126a1d118e308181031d0a949f8dededebc558ef6a",
        "ca854ea128ed050b41b35ffc1b87b8eb2bde461e9e3b5596ece6b9d5975a0ae0",
        "d37ee418976dd95753c1c73862b9398fa2a2cf9b4ff0fdfe8b30cd95209614b7",
    ],
    (2, 5): [
        "5f083f0a1a33ca076a95279832580db3e0ef4584bdff1f54c8a360f50de3031e",
        "bc1a0643b12e4d2d7c77918f44e0f4f79a838b6cf9ec5b5c283e1f4d88599e6b",
    ],
}
MANY = [merkle.hash_leaf(bytes([number])) for number in range(34)]
OTHER = merkle.hash_leaf(b"another")


def root(leaves):
    frontier = merkle.Frontier()
    for leaf in leaves:
        frontier.append(leaf)
    return frontier.root()


def reader(leaves):
    return lambda subtrees: [root(leaves[i << level : (i + 1) << level]) for level, i in subtrees]


def corruptions(proof):
    yield [*proof, OTHER]
    for at in range(len(proof)):
        yield [*proof[:at], OTHER, *proof[at + 1 :]]
        yield [*proof[:at], *proof[at + 1 :]]


def test_roots_match_the_public_vectors():
    assert [root(LEAVES[:size]).hex() for size in range(9)] == ROOTS


def test_audit_paths_match_the_public_vectors():
    for (position, size), path in AUDIT_PATHS.items():
        assert [h.hex() for h in merkle.prove_inclusion(position, size, reader(LEAVES))] == path


def test_consistency_proofs_match_the_public_vectors():
    for (old, size), proof in CONSISTENCY_PROOFS.items():
        assert [h.hex() for h in merkle.prove_consistency(old, size, reader(LEAVES))] == proof


def test_an_audit_path_holds_for_its_own_leaf_place_and_root_only():
    for size in range(1, len(MANY)):
        head = root(MANY[:size])
        for position, leaf in enumerate(MANY[:size]):
            proof = merkle.prove_inclusion(position, size, reader(MANY))
            assert merkle.check_inclusion(leaf, position, size, head, proof)
            assert not merkle.check_inclusion(OTHER, position, size, head, proof)
            assert not merkle.check_inclusion(leaf, position ^ 1, size, head, proof)
            assert not merkle.check_inclusion(leaf, position, size, OTHER, proof)
            for bad in corruptions(proof):
                assert not merkle.check_inclusion(leaf, position, size, head, bad)


def test_a_consistency_proof_holds_for_its_own_two_roots_only():
    roots = [root(MANY[:size]) for size in range(len(MANY))]
    for size, head in enumerate(roots):
        for old in range(size + 1):
            proof = merkle.prove_consistency(old, size, reader(MANY))
            assert merkle.check_consistency(old, roots[old], size, head, proof)
            assert not merkle.check_consistency(old, OTHER, size, head, proof)
            assert not old or not merkle.check_consistency(old, roots[old], size, OTHER, proof)
            for bad in corruptions(proof):
                assert not merkle.check_consistency(old, roots[old], size, head, bad)


def test_subtrees_stand_in_for_any_span_of_leaves():
    for start in range(len(MANY)):
        for end in range(start, len(MANY)):
            frontier = merkle.Frontier(start, reader(MANY)(merkle.cover(0, start)))
            for subtree in merkle.cover(start, end):
                frontier.append(reader(MANY)([subtree])[0], subtree[0])
            assert (frontier.size, frontier.root()) == (end, root(MANY[:end]))


def test_a_subtree_out_of_line_is_refused():
    with pytest.raises(ValueError, match="No subtree of level 1 starts at leaf 1"):
        merkle.Frontier(1, MANY[:1]).append(OTHER, 1)
