from asrkit.provenance.matrix_digests import of_matrices


def test_members_of_shards_count_by_content_and_offset_but_not_by_path(tmp_path):
    def digest(name, content, offsets):
        (shard := tmp_path / f"{name}.tar").write_bytes(content)
        return of_matrices([f"{shard}:{offset}" for offset in offsets])

    first = digest("first", b"sound" * 400, [512, 1536])
    assert first and digest("moved", b"sound" * 400, [512, 1536]) == first
    assert digest("swapped", b"sound" * 400, [1536, 512]) != first
    assert digest("changed", b"sound" * 399 + b"noise", [512, 1536]) != first
