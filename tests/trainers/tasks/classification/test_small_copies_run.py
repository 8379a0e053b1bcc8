import pytest

from nin_keras.errors import InputError
from trainers import api


def test_a_run_trains_on_small_copies_that_are_no_smaller_than_its_input(
    colours, tmp_path, monkeypatch
):
    monkeypatch.setenv("NIN_KERAS_CACHE", str(tmp_path / "cache"))
    options = {"output_dir": tmp_path / "run", "arch": "nin_small", "image_size": 8}
    options |= {"max_steps": 2, "batch_size": 4, "export": False}
    with pytest.raises(InputError, match="Give at least 8"):
        api.train(colours, short_side=7, **options)
    metrics = api.train(colours, short_side=10, **options).metrics
    copies = list((tmp_path / "cache/small-v2/10").glob("*/*"))
    assert (metrics["settings"]["short_side"], len(copies)) == (10, metrics["data"]["train_images"])
