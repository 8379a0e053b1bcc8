import shutil

import pytest


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--data={tmp}/absent"], ["absent"]),
        (["--data={tmp}/empty"], ["empty"]),
        (["--data={tmp}/single"], ["single", "class"]),
        (["--arch=resnet"], ["--arch", "resnet", "googlenet"]),
        (["--arch=nin_imagenet", "--image_size=8"], ["--image_size", "8"]),
        (["--epoch=3"], ["meant to be --epochs"]),
        (["--batch-size=3"], ["meant to be --batch_size"]),
        (["--data=~photos"], ["~photos", "home"]),
        (["--epochs=0"], ["--epochs", "above 0"]),
        (["--weights={tmp}/absent.caffemodel"], ["absent.caffemodel"]),
        (["--max_latency_ms=5", "--arch=googlenet"], ["--weights", "--arch=nin_tiny"]),
        (["--width=1e300"], ["--width", "up to 32"]),
        (["--image_size=100000"], ["--image_size", "4096"]),
        (["--batch_size=1000000000"], ["--batch_size", "65536"]),
        (["--cpu_replicas=100000"], ["--cpu_replicas", "64"]),
        (["--arch=googlenet", "--last_module=6z"], ["--last_module", "5b"]),
        (["--frozen_stage=9"], ["--frozen_stage", "none or one of"]),
        (["--input_range=0,1"], ["--model"]),
        (["--export=false", "--min_agreement=0.9"], ["--min_agreement", "--export=false"]),
        (["--strategy=multi_worker"], ["TF_CONFIG"]),
        (["--strategy=parameter_server"], ["TF_CONFIG"]),
        (["--all_reduce=ring"], ["--all_reduce", "multi_worker"]),
        (["--xla=true", "--batch_norm=synchronized"], ["--xla", "synchronized"]),
        (["--strategy=one_device", "--cpu_replicas=2"], ["--cpu_replicas"]),
    ],
    ids=lambda value: " ".join(value),
)
def test_a_mistake_is_named_before_anything_is_written(command, colours, tmp_path, flags, words):
    (tmp_path / "empty").mkdir()
    shutil.copytree(colours / "train/red", tmp_path / "single/red")
    flags = [flag.format(tmp=tmp_path) for flag in flags]
    outcome = command("train", f"--data={colours}", f"--output_dir={tmp_path}/run", *flags)
    assert outcome.status == 2
    assert [word for word in words if word not in outcome.stderr] == []
    assert not list(tmp_path.glob("run/[!.]*"))


def test_imagenet_without_data_explains_how_to_supply_it_and_prints_nothing_else(process):
    outcome = process("imagenet")
    assert outcome.status == 2
    assert outcome.stderr.startswith("error: --data is missing")
    assert "LOC_val_solution.csv" in outcome.stderr
    assert outcome.stdout == ""
