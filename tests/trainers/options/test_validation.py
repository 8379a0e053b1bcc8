import inspect
import re
import subprocess
import sys
from pathlib import Path

import pytest

from nin_keras import InputError
from nin_keras.models.backbones import ARCHITECTURES
from trainers import api
from trainers.cli.parser import Parser, options_of
from trainers.options.commands import COMMANDS
from trainers.options.config_file import config_text
from trainers.options.validation import validated

CLEAN = "data: photos\nepochs: 3\nlearning_rate: 0.001\nmirror: false\ninput_range: -1,1\n"


@pytest.fixture
def read(tmp_path):
    def from_file(content, command="train", **given):
        path = tmp_path / "run.yaml"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return validated(command, {"config": path, **given})

    return from_file


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.replace("\n", "\r\n\r\n").encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        "# Mine\n---\n" + CLEAN.replace("0.001", "1e-3").replace("false", "No") + "weights:\n",
        CLEAN.replace("-1,1", "[-1, 1]").replace("3", "'3'"),
    ],
)
def test_a_file_gives_what_flags_and_keywords_do(read, content):
    flags = ["--data=photos", "--epochs=3", "--learning_rate=1e-3", "--mirror=false"]
    parser = Parser("train")
    from_flags = options_of(parser.parse_intermixed_args([*flags, "--input_range=-1,1"]))
    keywords = {"epochs": 3, "learning_rate": 0.001, "mirror": False, "input_range": (-1, 1)}
    from_keywords = validated("train", {"data": Path("photos"), **keywords})
    assert read(content) == from_keywords == validated("train", from_flags)


def test_flags_override_the_file_and_defaults_do_not(read, tmp_path):
    read(CLEAN + "seed: 7\nquantization: none\noverwrite: true\n")
    parser = Parser("train")
    flags = parser.parse_intermixed_args(
        [f"--config={tmp_path}/run.yaml", "--epochs=9", "--seed=0"]
    )
    found = validated("train", options_of(flags))
    assert [found[name] for name in ("epochs", "seed", "quantization")] == [9, 0, "none"]
    assert found["overwrite"]


@pytest.mark.parametrize("name", ["007", "no", "1e3", "a: b #c", "null", "写真"])
def test_text_comes_back_as_it_was_written(read, name):
    assert read(config_text("train", {"data": name}))["data"] == name


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN + "batchsize: 4", "'batchsize' is not an option.*meant to be 'batch_size'"),
        (CLEAN + "Warmup: 0.1", "meant to be 'warmup'"),
        (CLEAN + "epochs: 4", "line 6: 'epochs' is given twice"),
        (CLEAN + "momentum: 0,9", "run.yaml: `momentum`: expected a number"),
        (CLEAN.replace("0.001", "1e300"), "`learning_rate`: expected a number above 0, up to"),
        (CLEAN + "optimizer:\n  name: sgd", "cannot be nested"),
        (CLEAN + "config: other.yaml", "not an option"),
        (CLEAN + "on_epoch: !!python/name:os.system", "not an option"),
        (CLEAN + "command: compress", "is for the command 'compress'"),
        ("epochs=3", "a line such as"),
        ("epochs: [3", "not valid YAML"),
        (b"data: caf\xe9", "not valid YAML"),
        ("epochs: 3", "`data` is missing"),
    ],
)
def test_a_mistake_in_a_file_is_named(read, content, message):
    with pytest.raises(ValueError, match=message):
        read(content)


def test_a_runs_own_file_stands_for_its_folder(tmp_path):
    (path := tmp_path / "config.yaml").write_text(CLEAN)
    assert "output_dir" not in validated("train", {"config": path})
    (tmp_path / "run.json").touch()
    assert validated("train", {"config": path})["output_dir"] == tmp_path
    path.write_text(CLEAN + "output_dir: other")
    assert validated("train", {"config": path})["output_dir"] == Path("other")


def test_a_detector_refuses_the_augmentations_that_it_lacks():
    with pytest.raises(InputError, match="'blur' is not an option"):
        api.train_detector("photos", blur=True)


def test_rcnn_refuses_crops():
    with pytest.raises(InputError, match="Drop `min_area`"):
        api.train_detector("photos", recipe="rcnn", min_area=0.5)


@pytest.mark.parametrize("name", ["tilt", "blur", "dim", "tint"])
def test_a_detector_refuses_the_cameras_faults_which_its_batches_lack(name):
    with pytest.raises(InputError, match=f"'{name}' is not an option"):
        api.train_detector("photos", **{name: True})


def test_the_flag_offers_each_architecture():
    assert COMMANDS["train"]["arch"].choices == tuple(ARCHITECTURES)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("train --data=sample --arch=googlnet", "meant to be 'googlenet'"),
        ("export --model=run --output=model.tfilte", "ends in .tflite"),
        ("evaluate --model=run --data=sample --output=rows.cvs", "ends in .csv"),
        ("detector predict --model=run a.jpg --output=boxes.jsno", "ends in .csv or .json"),
    ],
)
def test_a_misspelling_is_refused_before_keras_is_imported(line, message):
    words = [sys.executable, "-X", "importtime", "-m", "trainers", *line.split()]
    done = subprocess.run(words, cwd=Path(__file__).parents[3], capture_output=True, text=True)
    assert (done.returncode, message in done.stderr) == (2, True)
    assert not re.search(r"\| +(keras|tensorflow)$", done.stderr, re.MULTILINE)


def test_each_command_has_a_function():
    names = ["_".join(reversed(command.split())) for command in COMMANDS]
    names += [f"{name}_detector" for name in ("evaluate", "predict", "export")]
    assert sorted(names) == api.__all__
    assert all(inspect.isfunction(getattr(api, name)) for name in names)
