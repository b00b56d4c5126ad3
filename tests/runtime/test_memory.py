import pytest

from tallygram.runtime import memory


@pytest.mark.parametrize(
    ("membership", "files"),
    [
        ("0::/", {"memory.max": "1000"}),
        ("0::/job/step", {"job/memory.max": "1000", "job/step/memory.max": "max"}),
        ("0::/job", {"job/memory.max": "2000", "job/memory.high": "1000"}),
        ("5:cpu:/x\n4:blkio,memory:/docker/1", {"memory/memory.limit_in_bytes": "1000"}),
    ],
)
def test_a_container_limits_usable_memory(membership, files, tmp_path, monkeypatch):
    monkeypatch.setattr(memory, "_MEMBERSHIP", tmp_path / "cgroup")
    monkeypatch.setattr(memory, "_CONTROL_GROUPS", tmp_path)
    assert memory.usable_memory() > memory.resident_memory() > 10**6
    for name, text in {"cgroup": membership, **files}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert memory.usable_memory() == 1000
