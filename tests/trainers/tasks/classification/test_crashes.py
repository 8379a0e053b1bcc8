import pytest

from benchmarks.crash_resume import final_state, kill_once

pytestmark = pytest.mark.slow


def test_killed_runs_end_bit_identical_to_an_uninterrupted_one(command, tiny, tmp_path):
    flags = [*tiny, "--dropout=0.2", "--epochs=25", "--quantization=none"]
    killed, whole = tmp_path / "killed", tmp_path / "whole"
    kills = [kill_once(flags, killed, step, step == 30) for step in (2, 30)]
    assert 0 < kills[0].saved_step < kills[1].saved_step < 150
    for folder in (killed, whole):
        assert command("train", *flags, f"--output_dir={folder}").status == 0
    assert final_state(killed) == final_state(whole)
    assert not list(killed.rglob(".partial-*"))
