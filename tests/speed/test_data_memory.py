import json

import pytest

from benchmarks import data_memory

pytestmark = pytest.mark.slow


def test_an_epoch_of_large_photos_is_not_kept_in_memory(capsys):
    count, side = 2000, 512
    data_memory.main([count], side)
    peaks = json.loads(capsys.readouterr().out.partition("peak MB: ")[2])
    assert peaks["images read"] == count
    decoded_megabytes = count * side * side * 3 / 1e6
    assert peaks["after an epoch"] - peaks["imported"] < decoded_megabytes / 4
