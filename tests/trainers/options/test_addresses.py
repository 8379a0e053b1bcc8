"""An address such as gs://bucket/run never passes for a local path."""

from pathlib import Path

import pytest

from nin_keras import InputError
from nin_keras.files import cache_folder, refuse_address, write_atomically
from tflite.exporting import export
from trainers.options import values
from trainers.options.commands import COMMANDS
from trainers.options.validation import validated

PATHS = {"data", "weights", "model", "compare", "labels", "images", "maps", "runtime", "config"}
PATHS |= {"output", "output_dir"}
RUN = "gs://bucket/run"


@pytest.mark.parametrize("address", [RUN, Path(RUN), Path(RUN).absolute()], ids=str)
def test_every_option_that_names_a_path_names_the_mount(address):
    for command, options in COMMANDS.items():
        for name in PATHS & set(options):
            with pytest.raises(ValueError, match=rf"`{name}`: .* is an address.* /gcs/bucket/run"):
                validated(command, {name: address})


def test_flags_files_and_the_library_refuse_it_and_write_nothing(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("flags.yaml").write_text(f"output_dir: {RUN}")
    for flag in (f"--output_dir={RUN}", "--config=flags.yaml"):
        outcome = command("train", "--data=sample", flag)
        assert (outcome.status, "/gcs/bucket/run" in outcome.stderr) == (2, True)
    monkeypatch.setenv("NIN_KERAS_CACHE", RUN)
    writers = lambda: export(None, f"{RUN}.tflite", quantization="none"), cache_folder
    for write in (*writers, lambda: write_atomically(RUN, "")):
        with pytest.raises(InputError, match="/gcs/bucket/run"):
            write()
    assert list(Path().iterdir()) == [Path("flags.yaml")]


@pytest.mark.parametrize("check", [values.path, refuse_address])
def test_addresses_are_told_from_paths(check):
    for address in ("s3://a/b", "HTTPS://a/b", "hdfs:///a", "az://a", "file:///a", r"gs:\a\b"):
        with pytest.raises(ValueError, match="is an address"):
            check(address)
    for path in ("C:/a", r"C:\a", "/gcs/a", "runs/12:30/a", "tfds:mnist/3.0.1", "/logs:/a", "gs"):
        check(path)
