"""`predict` on videos. OpenCV, which has its own FFmpeg, reads them back."""

import json
import tracemalloc
from fractions import Fraction
from pathlib import Path

import av
import cv2
import numpy as np
import pytest

from nin_keras.data import read_image
from tests.channels import channel_labeller
from tflite.runtime import load
from trainers import api
from trainers.inference.video_file import read_frames

STORED = Path(__file__).parents[2] / "contract/stored"
DETECTOR = STORED / "v1-detector/model.tflite"
SCENES = [read_image(STORED / f"shapes/val/{index}.png") for index in range(1, 4)]
RED, GREEN = (np.full((33, 47, 3), colour, np.uint8) for colour in ((200, 50, 50), (50, 200, 50)))


def film(path, frames, times=None, prepare=None, codec="libx264", pixels="yuv444p", **options):
    with av.open(str(path), "w", options=options) as container:
        stream = container.add_stream(codec, 10, {"crf": "1"} if codec == "libx264" else {})
        (stream.height, stream.width, _), stream.pix_fmt = frames[0].shape, pixels
        if times:
            stream.codec_context.time_base = Fraction(1, 1000)
        if prepare:
            prepare(stream)
        for index, frame in enumerate(frames):
            picture = av.VideoFrame.from_ndarray(np.ascontiguousarray(frame), "rgb24")
            picture.pts = times[index] if times else index
            container.mux(stream.encode(picture))
        container.mux(stream.encode())
    return path


def played(path):
    capture = cv2.VideoCapture(str(path))
    while (read := capture.read())[0]:
        yield capture.get(cv2.CAP_PROP_POS_MSEC), read[1][..., ::-1].astype(int)


@pytest.mark.parametrize("kind", ["tflite", "keras"])
def test_a_phones_video_gets_the_boxes_of_its_upright_frames_at_their_times(
    command, tmp_path, kind
):
    times, scenes = [0, 33, 70, 400, 433, 1500], SCENES * 2
    stored = [np.rot90(scene) for scene in scenes]
    video = film(tmp_path / "a b.MOV", stored, times, lambda s: s.set_display_rotation(-90))
    flags = [f"--model={DETECTOR.with_suffix(f'.{kind}')}", f"--output_dir={tmp_path}", "--json"]

    [done] = command("predict", video, *flags).json["videos"]

    assert (done["frames"], done["height"], done["width"]) == (6, *SCENES[0].shape[:2])
    rows, copy = json.loads(Path(done["output"]).read_text()), list(played(done["copy"]))
    assert [(row["frame"], round(1000 * row["time"])) for row in rows] == list(enumerate(times))
    assert [time for time, _ in copy] == pytest.approx(times)
    for row, scene, (_, drawn) in zip(rows, scenes, copy, strict=True):
        expected = sorted(load(DETECTOR).predict(scene), key=lambda each: each.box)
        found = sorted(row["predictions"], key=lambda each: each["bbox"])
        assert [each["label"] for each in found] == [each.label for each in expected] != []
        for each, own in zip(found, expected, strict=True):
            left, top, width, height = each["bbox"]
            assert [left, top, left + width, top + height] == pytest.approx(own.box, abs=3)
        assert np.abs(drawn - scene).max() > 100


@pytest.mark.parametrize("turns", range(4))
@pytest.mark.parametrize("mirrored", [False, True])
def test_every_orientation_is_undone(tmp_path, turns, mirrored):
    stored = np.rot90(SCENES[0][:, ::-1] if mirrored else SCENES[0], -turns)
    video = film(
        tmp_path / "v.mp4", [stored], prepare=lambda s: s.set_display_rotation(90 * turns, mirrored)
    )
    [frame] = read_frames(video)
    assert np.abs(frame.pixels.astype(int) - SCENES[0]).mean() < 2


@pytest.mark.slow
def test_wide_pixels_become_square_and_hdr_becomes_ordinary(tmp_path):
    def widen(stream):
        stream.codec_context.sample_aspect_ratio = Fraction(2)

    def as_hlg(stream):
        stream.codec_context.color_trc, stream.codec_context.color_primaries = 18, 9

    [frame] = read_frames(film(tmp_path / "wide.mp4", [RED], prepare=widen))
    assert frame.pixels.shape == (33, 94, 3)
    # sRGB's pure red in HLG and BT.2020's primaries, where white is 203 cd/m².
    pale = np.full((32, 32, 3), (181, 68, 33), np.uint8)
    [frame] = read_frames(film(tmp_path / "hdr.mov", [pale], prepare=as_hlg, pixels="yuv420p10le"))
    red, *others = frame.pixels[16, 16]
    assert red > 240
    assert max(others) < 25


@pytest.mark.parametrize(
    ("name", "codec"),
    [("v.mkv", "libx264"), ("v.avi", "mpeg4"), ("v.ts", "libx264"), ("v.h264", "libx264")],
)
def test_other_containers_give_every_frame_from_time_zero(tmp_path, name, codec):
    frames = list(read_frames(film(tmp_path / name, SCENES * 4, codec=codec, pixels="yuv420p")))
    assert [float(frame.start) for frame in frames] == pytest.approx(np.arange(12) / 10)


def panning(path):
    """Has frames that are stored out of order, and some that refer back across a keyframe."""

    def prepare(stream):
        stream.options = {"x264-params": "open-gop=1:keyint=20:scenecut=0:b-adapt=0"}

    frames = [np.roll(SCENES[0], shift, 1) for shift in range(60)]
    return film(path, frames, prepare=prepare, pixels="yuv420p")


def test_an_avi_with_reordered_frames_keeps_its_times(tmp_path):
    times = [float(frame.start) for frame in read_frames(panning(tmp_path / "v.avi"))]
    assert times == pytest.approx(np.arange(60) / 10)


@pytest.mark.parametrize(("suffix", "dropped"), [(".mp4", 17), (".ts", 10)])
def test_a_lossless_cut_begins_at_its_first_keyframe(tmp_path, suffix, dropped):
    whole, cut = panning(tmp_path / f"whole{suffix}"), tmp_path / f"cut{suffix}"
    with av.open(str(whole)) as source, av.open(str(cut), "w") as target:
        stream = target.add_stream_from_template(source.streams[0])
        for packet in list(source.demux())[dropped:-1]:
            packet.stream = stream
            target.mux(packet)
    found, expected = ([frame.pixels for frame in read_frames(path)] for path in (cut, whole))
    np.testing.assert_array_equal(found, expected[20:])


def test_a_classifier_labels_each_frame_of_an_odd_size(
    command, models, tmp_path, read_table, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    large = [frame.repeat(5, 0).repeat(5, 1) for frame in (RED, GREEN, RED * 0, GREEN)]
    flags = [film("=1.mp4", large), f"--model={models / 'ours.tflite'}", "--min_score=0.6"]
    outcome = command("predict", *flags, "--output=frames.csv")
    assert "4 frames, green in 2, red in 1" in outcome.stdout
    rows = [(x["path"], x["frame"], x["time"], x["label"]) for x in read_table(Path("frames.csv"))]
    labels = ["red", "green", "", "green"]
    assert rows == [("'=1.mp4", str(n), str(n / 10), label) for n, label in enumerate(labels)]
    (_, first), _, (_, third), _ = played("predictions/=1-annotated.mp4")
    assert first.shape == (166, 236, 3)
    assert np.abs(first[40:] - RED[0, 0]).max() < 25
    assert np.abs(first[:12, :30] - RED[0, 0]).mean() > 40
    assert third.max() < 5


def test_a_multi_label_model_gives_a_frame_all_its_labels_or_none(tmp_path):
    video = film(tmp_path / "v.mp4", [RED + GREEN // 4 * 3, RED * 0, GREEN])
    [done] = api.predict(video, model=channel_labeller(), output_dir=tmp_path)["videos"]
    rows = json.loads(Path(done["output"]).read_text())
    found = [[each["label"] for each in row["predictions"]] for row in rows]
    assert found == [["red", "<b>green"], [], ["<b>green"]]
    assert done["frames_by_class"] == {"<b>green": 2, "red": 1}


def damage(kind, folder):
    noise = list(np.random.default_rng(0).integers(0, 256, (30, 32, 32, 3), np.uint8))
    options = {"movflags": "faststart"} if kind == "cut.mp4" else {}
    content = film(path := folder / kind, noise, **options).read_bytes()
    half = len(content) // 2
    others = {
        "empty.mp4": b"",
        "garbled.mp4": content[:half] + bytes(4000) + content[half + 4000 :],
        "playlist.mp4": b"ffconcat version 1.0\nfile good.mp4\n",
    }
    path.write_bytes(others.get(kind, content[:half]))
    return path


@pytest.mark.parametrize(
    "kind", ["empty.mp4", "unfinished.mp4", "cut.mp4", "cut.mkv", "garbled.mp4", "playlist.mp4"]
)
def test_a_damaged_video_is_named_leaves_nothing_and_costs_no_others(
    command, models, tmp_path, kind
):
    good, bad, out = film(tmp_path / "good.mp4", [RED]), damage(kind, tmp_path), tmp_path / "out"
    flags = [f"--model={models / 'ours.tflite'}", f"--output_dir={out}", "--json"]
    outcome = command("predict", bad, good, *flags)
    [error] = json.loads(outcome.stdout)["errors"]
    assert (outcome.status, str(bad) in error, "Copy it again" in error) == (2, True, True)
    assert all("good-" in path.name for path in out.iterdir())


@pytest.mark.parametrize("edited", ["v-annotated.mp4", "v-frames.json"])
def test_only_unedited_output_is_replaced(command, models, tmp_path, edited):
    video = film(tmp_path / "v.mp4", [RED])
    line = ["predict", video, f"--model={models / 'ours.tflite'}", f"--output_dir={tmp_path}"]
    assert command(*line, "--json").json == command(*line, "--json").json
    (tmp_path / edited).write_text("mine")
    assert f"{edited} was not written by" in command(*line).stderr
    assert (tmp_path / edited).read_text() == "mine"


@pytest.mark.parametrize(
    ("more", "message"),
    [
        (STORED / "shapes/val/1.png", "separate commands"),
        ("absent.mp4", "does not exist"),
        ("--maps=maps", "--maps is for photos"),
        ("v.mp4 --output=a.json", "one video"),
    ],
)
def test_mistakes(command, models, tmp_path, monkeypatch, more, message):
    monkeypatch.chdir(tmp_path)
    flags = [
        f"--model={models / 'ours.tflite'}",
        *(more.split() if isinstance(more, str) else [more]),
    ]
    assert message in command("predict", film("v.mp4", [RED]), *flags).stderr
    assert [path.name for path in tmp_path.iterdir()] == ["v.mp4"]


def test_memory_does_not_grow_with_the_length(models, tmp_path):
    peaks = []
    for count in (20, 200):
        video = film(tmp_path / f"{count}.mp4", [RED.repeat(3, 0).repeat(3, 1)] * count)
        tracemalloc.start()
        api.predict(video, model=models / "ours.tflite", output_dir=tmp_path)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < peaks[0] + 10 * 9 * RED.nbytes
