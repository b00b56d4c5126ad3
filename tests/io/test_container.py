import os

import numpy as np
import pytest
from safetensors.numpy import load_file

import tallygram as tg
from tallygram.io import container
from tallygram.io.atomic import atomic_output
from tallygram.io.container import Pieces, Stored, read_model, stored_size, write_model


@pytest.fixture
def saved(tmp_path):
    tg.MaxEnt().fit(["love it", "hate it"], ["+", "-"]).save(tmp_path / "m.tgm")
    return tmp_path / "m.tgm"


def test_safetensors_reads_what_is_written(tmp_path, monkeypatch):
    monkeypatch.setattr(container, "_CHECKED_BYTES", 16)
    arrays = {
        "odd": np.arange(3, dtype=np.uint8),
        "turned": np.arange(6.0).reshape(2, 3).T,
        "none": np.zeros(0, np.int32),
    }
    pieces = Pieces(np.dtype(np.int16), (20,), [np.arange(13), np.arange(13, 20)])
    model = Stored("test", {"a": [1]}, arrays | {"pieces": pieces})
    write_model(tmp_path / "m.tgm", model)
    assert (tmp_path / "m.tgm").stat().st_size == stored_size(model)
    for found in (load_file(tmp_path / "m.tgm"), read_model(tmp_path / "m.tgm").arrays):
        np.testing.assert_equal(dict(found), arrays | {"pieces": np.arange(20)})


def test_every_cut_and_every_flipped_byte_is_refused(saved):
    whole = saved.read_bytes()
    flipped = (whole[:at] + bytes([whole[at] ^ 4]) + whole[at + 1 :] for at in range(len(whole)))
    for damaged in (*flipped, *(whole[:size] for size in range(0, len(whole), 7)), whole + b"x"):
        saved.write_bytes(damaged)
        with pytest.raises(tg.InputError, match=r"m\.tgm"):
            tg.load(saved)


def test_a_newer_format_says_so(saved, cli):
    saved.write_bytes(saved.read_bytes().replace(b'format\\": 2', b'format\\": 3'))
    assert "newer Tallygram" in cli("info", saved, status=2).err


def test_an_interrupted_write_leaves_the_previous_file(saved):
    before = saved.read_bytes()
    with pytest.raises(KeyboardInterrupt), atomic_output(saved) as file:
        file.write(b"half")
        raise KeyboardInterrupt
    assert [path.read_bytes() for path in saved.parent.iterdir()] == [before]


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX permissions and links")
def test_replacing_keeps_permissions_and_links(saved):
    saved.chmod(0o600)
    (link := saved.with_name("link.tgm")).symlink_to(saved)
    tg.load(saved).save(link)
    assert link.is_symlink()
    assert saved.stat().st_mode & 0o777 == 0o600
