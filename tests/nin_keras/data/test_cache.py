import errno
import io
import os
import shutil
import sqlite3
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from types import SimpleNamespace

import filelock
import numpy as np
import pytest

from nin_keras.data import load_dataset
from nin_keras.data.images import cache
from nin_keras.data.images import index as indexing
from nin_keras.errors import InputError

NAMES = [f"{kind}/{n}.{suffix}" for kind in "ab" for n in range(5) for suffix in ("jpg", "bmp")]


@pytest.fixture(autouse=True)
def cache_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("NIN_KERAS_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def photos(tmp_path, write_photos):
    return write_photos(tmp_path / "photos", *NAMES)


@pytest.fixture
def checked(monkeypatch):
    """The paths of the files that have been decoded for checking."""
    paths, check = [], indexing.check
    monkeypatch.setattr(indexing, "check", lambda file: paths.append(file.name) or check(file))
    return paths


def copies(cache_folder):
    return sorted(cache_folder.glob("images-v3/*/??/*"))


def test_files_are_checked_once_and_only_unusual_ones_are_copied(photos, checked, cache_folder):
    before = {path: path.stat().st_mtime_ns for path in [photos, *photos.rglob("*")]}

    assert load_dataset(photos).fingerprint == load_dataset(photos).fingerprint

    assert len(checked) == len(NAMES)
    assert len(copies(cache_folder)) == len(NAMES) // 2
    assert {path: path.stat().st_mtime_ns for path in [photos, *photos.rglob("*")]} == before


def test_a_change_is_noticed_even_with_the_same_size_and_date(photos, checked, picture):
    first = load_dataset(photos, validation_fraction=None)
    changed = photos / "a/0.bmp"
    status = changed.stat()
    picture(7).save(changed)
    os.utime(changed, ns=(status.st_atime_ns, status.st_mtime_ns))
    checked.clear()

    second = load_dataset(photos, validation_fraction=None)

    assert checked == [str(changed)]
    assert second.fingerprint != first.fingerprint
    np.testing.assert_array_equal(second.validation.image(0), picture(7))
    assert not np.array_equal(first.validation.image(0), picture(7))  # a running job keeps its copy


def test_added_and_removed_files_are_noticed(photos, write_photos, contents):
    load_dataset(photos)
    (photos / "a/0.jpg").unlink()
    write_photos(photos, "c/0.png")
    found = contents(load_dataset(photos, validation_fraction=None), photos)[1]
    assert set(found) == {*NAMES, "c/0.png"} - {"a/0.jpg"}


def test_a_copy_of_the_data_has_the_same_fingerprint(photos, tmp_path):
    elsewhere = shutil.copytree(photos, tmp_path / "elsewhere", copy_function=shutil.copyfile)
    assert load_dataset(elsewhere).fingerprint == load_dataset(photos).fingerprint
    assert load_dataset(elsewhere, seed=1).fingerprint != load_dataset(photos).fingerprint


def test_a_damaged_cache_is_repaired(photos, checked, cache_folder):
    fingerprint = load_dataset(photos).fingerprint
    lost, cut = copies(cache_folder)[:2]
    lost.unlink()
    cut.write_bytes(b"\x89")
    checked.clear()
    assert load_dataset(photos).fingerprint == fingerprint
    assert len(checked) == 2

    next(cache_folder.rglob("index.sqlite")).write_bytes(b"not a database" * 100)
    assert load_dataset(photos).fingerprint == fingerprint


SLOW_RUN = """
import sys, time
from nin_keras.data import load_dataset
from nin_keras.data.images import cache, index as indexing
check = indexing.check
indexing.check = lambda file: time.sleep(600 * file.name.endswith("b/0.bmp")) or check(file)
cache.SECONDS_BETWEEN_COMMITS = indexing.BYTES_PER_TASK = 0
load_dataset(sys.argv[1])
"""


def rows_saved(cache_folder):
    try:
        with closing(sqlite3.connect(next(cache_folder.rglob("index.sqlite")))) as index:
            return index.execute(f"SELECT count(*) FROM {cache.TABLE}").fetchone()[0]
    except (StopIteration, sqlite3.OperationalError):
        return 0


def test_a_second_run_waits_for_the_first_and_carries_on_when_it_is_killed(
    photos, checked, cache_folder
):
    with subprocess.Popen([sys.executable, "-c", SLOW_RUN, photos]) as first:
        try:
            while rows_saved(cache_folder) < 10:
                assert first.poll() is None
                time.sleep(0.1)
            with ThreadPoolExecutor() as pool:
                second = pool.submit(load_dataset, photos)
                time.sleep(0.5)
                checked_meanwhile = len(checked)
                first.kill()
        finally:
            first.kill()

    assert checked_meanwhile == 0
    assert sorted(checked) == sorted(map(str, photos.glob("b/*")))
    assert len(second.result().train) + len(second.result().validation) == len(NAMES)


def test_runs_share_the_first_check_and_a_warm_one_waits_for_nobody(
    photos, checked, cache_folder, monkeypatch
):
    with cache.open_cache(photos) as opened:
        first_part = filelock.FileLock(opened.folder / ".lock-0")
    monkeypatch.setattr(indexing, "BYTES_PER_PART", 0)
    monkeypatch.setattr(indexing, "LEAST_FILES_PER_PART", 10)
    with ThreadPoolExecutor() as pool:
        with first_part:
            cold = pool.submit(load_dataset, photos)
            while rows_saved(cache_folder) < 10:
                assert not cold.done()
                time.sleep(0.01)
            assert sorted(checked) == sorted(map(str, photos.glob("b/*")))
        fingerprint = cold.result().fingerprint
        with first_part:
            assert pool.submit(load_dataset, photos).result(60).fingerprint == fingerprint
    assert len(checked) == len(NAMES)


def test_disk_space_is_checked_before_any_work(photos, checked, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda path: SimpleNamespace(free=20_000))
    with pytest.raises(InputError, match=r"needs about 0.2 MB.*NIN_KERAS_CACHE"):
        load_dataset(photos)
    assert not checked


def test_a_disk_that_fills_up_is_not_blamed_on_the_photos(photos, monkeypatch):
    def fail(path, content):
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(cache, "write_atomically", fail)
        with pytest.raises(InputError, match=r"No space left.*NIN_KERAS_CACHE"):
            load_dataset(photos)
    assert load_dataset(photos).left_out == ()


def test_a_failed_read_is_not_remembered_as_damage(photos, monkeypatch):
    class Failing(io.BytesIO):
        def read(self, *_):
            raise OSError(errno.EIO, "Input/output error")

    with monkeypatch.context() as patch:
        real = indexing.check
        patch.setattr(indexing, "check", lambda f: real(Failing() if "a/0.jpg" in f.name else f))
        [file] = load_dataset(photos).left_out
    assert file.cause == "it cannot be read (Input/output error)"
    assert load_dataset(photos).left_out == ()


def test_a_cache_inside_the_data_is_refused(photos, monkeypatch):
    monkeypatch.setenv("NIN_KERAS_CACHE", str(photos / "cache"))
    with pytest.raises(InputError, match="inside the data"):
        load_dataset(photos)
    assert not (photos / "cache").exists()


def test_a_file_that_vanishes_later_is_named(photos):
    split = load_dataset(photos, validation_fraction=None).validation
    (photos / "a/0.jpg").unlink()
    with pytest.raises(InputError, match=r"a/0.jpg changed or vanished"):
        split.image(1)
