import io
import os
import tarfile
import zipfile

import numpy as np
import pytest

from nin_keras.data import load_dataset
from nin_keras.data.layouts import archives
from nin_keras.data.layouts.archives import unpacked
from nin_keras.errors import InputError

NAMES = [f"{kind}/{n}.png" for kind in ("cat", "été") for n in range(3)]


@pytest.fixture(autouse=True)
def cache_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("NIN_KERAS_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture(scope="module")
def photos(tmp_path_factory, write_photos):
    return write_photos(tmp_path_factory.mktemp("loose"), *NAMES)


def pack(path, files):
    if path.suffix.lower() == ".zip":
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
            for name, content in files.items():
                archive.writestr(name, content)
        return path
    with tarfile.open(path, "w:" + {".tgz": "gz", ".xz": "xz"}.get(path.suffix, "")) as archive:
        for name, content in files.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(content)
            archive.addfile(entry, io.BytesIO(content))
    return path


def files_in(folder):
    return {str(p.relative_to(folder)): p.read_bytes() for p in folder.rglob("*") if p.is_file()}


@pytest.mark.parametrize(
    ("name", "spell"),
    [
        ("a.zip", "{}".format),
        ("a.ZIP", lambda name: "pets\\" + name.replace("/", "\\")),
        ("a.tar", "./{}".format),
        ("a.tgz", "download/pets/{}".format),
        ("a.v2.tar.xz", "train/{}".format),
    ],
)
def test_an_archive_is_the_same_data_as_its_folder(tmp_path, photos, name, spell):
    files = {spell(name): content for name, content in files_in(photos).items()}
    archive = pack(tmp_path / name, files | {"__MACOSX/._x": b"1", "README.txt": b"Hello"})
    assert load_dataset(archive).fingerprint == load_dataset(photos).fingerprint


def test_it_is_unpacked_once_and_again_when_it_changes(tmp_path):
    archive = pack(tmp_path / "a.zip", {"1": b"one"})
    first = unpacked(archive)
    written = (first / "1").stat().st_mtime_ns

    assert (unpacked(archive) / "1").stat().st_mtime_ns == written
    assert files_in(unpacked(pack(archive, {"22": b"two"}))) == {"22": b"two"}
    assert files_in(first) == {"1": b"one"}  # a running job keeps its files
    assert unpacked(first) == first


def test_names_that_a_zip_does_not_mark_are_utf8_or_refused(tmp_path):
    content = pack(tmp_path / "a.zip", {"@@": b""}).read_bytes()
    (tmp_path / "mac.zip").write_bytes(content.replace(b"@@", "é".encode()))
    (tmp_path / "dos.zip").write_bytes(content.replace(b"@@", "ää".encode("cp437")))
    assert list(files_in(unpacked(tmp_path / "mac.zip"))) == ["é"]
    with pytest.raises(InputError, match=r"name that is not UTF-8.*unpack it yourself"):
        unpacked(tmp_path / "dos.zip")


@pytest.mark.parametrize("suffix", [".zip", ".tar"])
@pytest.mark.parametrize("name", ["../out", "a/../../../../out", "..\\out", "{}/out", "C:/out"])
def test_nothing_is_written_outside(tmp_path, suffix, name):
    archive = pack(tmp_path / f"a{suffix}", {"in": b"1", name.format(tmp_path): b"2"})
    with pytest.raises(InputError, match="lies outside it"):
        unpacked(archive)
    assert not [*tmp_path.rglob("out"), *tmp_path.rglob("in")]


def test_a_link_is_refused(tmp_path):
    (tmp_path / "link").symlink_to(tmp_path)
    with tarfile.open(tmp_path / "a.tar", "w") as archive:
        archive.add(tmp_path / "link", "link")
    with pytest.raises(InputError, match="'link', a link"):
        unpacked(tmp_path / "a.tar")


@pytest.mark.parametrize("limit", ["MAX_BYTES", "BYTES_AT_ANY_RATIO", "MAX_FILES", "MAX_DEPTH"])
def test_limits(tmp_path, monkeypatch, limit):
    monkeypatch.setattr(archives, limit, 1)
    with pytest.raises(InputError, match="limit of"):
        unpacked(pack(tmp_path / "a.zip", {"1": b"", "a/2": bytes(1_000_000)}))


@pytest.mark.parametrize("suffix", [".zip", ".tar", ".tgz"])
def test_a_cut_archive_is_refused_or_whole(tmp_path, suffix):
    random = np.random.default_rng(0)
    files = {str(n): random.bytes(random.integers(700)) for n in range(8)}
    whole = pack(tmp_path / f"a{suffix}", files).read_bytes()
    refused = 0
    for end in [*range(0, len(whole), 512), *random.integers(len(whole), size=10)]:
        (cut := tmp_path / f"{end}{suffix}").write_bytes(whole[:end])
        try:
            assert files_in(unpacked(cut)) == files
        except InputError as error:
            refused += "damaged" in str(error)
    assert refused >= 10
    assert not [name for _, names, _ in os.walk(tmp_path) for name in names if name == ".partial"]


def test_a_note_beside_the_one_folder(tmp_path, photos):
    files = {f"pets/{name}": content for name, content in files_in(photos).items()}
    archive = pack(tmp_path / "a.zip", files | {"source.txt": b"Taken in May."})
    assert load_dataset(archive).fingerprint == load_dataset(photos).fingerprint


@pytest.mark.parametrize("suffix", [".zip", ".tar"])
def test_different_files_under_one_name_are_refused(tmp_path, suffix):
    same = pack(tmp_path / f"a{suffix}", {"1": b"one", "./1": b"one"})
    assert files_in(unpacked(same)) == {"1": b"one"}
    with pytest.raises(InputError, match="different files under the one name"):
        unpacked(pack(tmp_path / f"b{suffix}", {"1": b"one", "./1": b"two"}))


def test_lost_files_come_back_and_chmod_makes_no_copy(tmp_path):
    archive = pack(tmp_path / "a.zip", files := {"1": b"one", "2": b"two"})
    ((folder := unpacked(archive)) / "1").unlink()
    archive.chmod(0o600)
    assert (unpacked(archive), files_in(folder)) == (folder, files)
