"""Reads and writes videos a frame at a time, with PyAV."""

import math
from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager
from fractions import Fraction
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from nin_keras.detection.libraries import pyav
from nin_keras.files import UnreadableError

VIDEO_SUFFIXES = (
    *(".mp4", ".m4v", ".mov", ".3gp", ".mkv", ".webm", ".avi", ".mts", ".m2ts", ".ts"),
    *(".mpg", ".mpeg", ".wmv", ".flv", ".ogv", ".h264"),
)
# FFmpeg would also open a playlist, which can name any file or address.
CONTAINERS = "mov,matroska,avi,mpegts,mpeg,mpegvideo,asf,flv,ogg,h264"
STATE_THEIR_LENGTH = ("mov", "matroska", "avi")
MISSING_SECONDS = 0.5
USUAL_RATE = Fraction(25)
TICK = Fraction(1, 90_000)
# The codes of ITU-T H.273, for primaries, transfer functions and matrices.
BT709, SRGB, PQ, HLG = 1, 13, 16, 18
DAMAGED = "Copy it again, or save what is left of it with `ffmpeg -i OLD NEW.mp4`"


class Frame(NamedTuple):
    pixels: np.ndarray
    """Upright uint8 RGB."""
    start: Fraction
    """In seconds from the first frame. Phones vary their rate, so it is no multiple of anything."""
    duration: Fraction


def read_frames(path: Path) -> Generator[Frame, None, None]:
    """Yields the frames as a player shows them. It raises `UnreadableError` at any damage."""
    av, end = pyav(), Fraction(0)
    options = {"format_whitelist": CONTAINERS, "protocol_whitelist": "file"}
    try:
        container = av.open(str(path.absolute()), options=options, metadata_errors="ignore")
    except (av.FFmpegError, OSError) as error:
        raise UnreadableError(
            f"it is not a video, or is incomplete ({error.strerror}). Copy it again"
        ) from error
    with container:
        stream = container.streams.best("video")
        if stream is None or stream.codec_context is None:
            raise UnreadableError("it has no picture that can be decoded")
        convert, first, rate = None, Fraction(0), stream.guessed_rate or USUAL_RATE
        try:
            for frame in _decoded(container, stream):
                # AVI stores only the order of decoding, from which FFmpeg guesses `pts` wrongly.
                stamp = frame.dts if container.format.name == "avi" else frame.pts
                time = end + first if stamp is None else stamp * stream.time_base
                if convert is None:
                    convert, first = _converter(frame, stream.sample_aspect_ratio), time
                duration = frame.duration * stream.time_base or 1 / rate
                yield Frame(convert(frame), time - first, duration)
                end = time - first + duration
        except (av.FFmpegError, EOFError) as error:
            raise UnreadableError(
                f"it is damaged or cut short after {float(end):.1f} seconds. {DAMAGED}"
            ) from error
        if convert is None:
            raise UnreadableError("it has no frames")


def _decoded(container: Any, stream: Any) -> Iterator[Any]:
    """Raises `EOFError` where FFmpeg would paint over the damage, or just stop."""
    stream.codec_context.options = {"err_detect": "explode"}
    reached, first_key, has_begun = 0, math.inf, False
    for packet in container.demux():  # the sound may be the longer
        if packet.pts is not None:
            reached = max(reached, (packet.pts + (packet.duration or 0)) * packet.time_base)
        if packet.stream is not stream:
            continue
        if packet.is_keyframe:
            first_key = min(first_key, packet.pts or 0)
        try:
            frames = packet.decode()
        except pyav().InvalidDataError:
            # A lossless cut leaves pictures before the first keyframe, which no player can show.
            if has_begun or (packet.pts or 0) >= first_key:
                raise
            continue
        for frame in frames:
            if frame.is_corrupt or packet.is_corrupt:
                raise EOFError
            has_begun = True
            yield frame
    stated = (container.duration or 0) / pyav().time_base
    if container.format.name.startswith(STATE_THEIR_LENGTH) and reached < stated - MISSING_SECONDS:
        raise EOFError


def _converter(first: Any, pixel_shape: Fraction | None) -> Callable[[Any], np.ndarray]:
    """Returns a function that gives a frame upright, in square pixels, at the first one's size."""
    width, height = round(first.width * (pixel_shape or 1)), first.height
    # A point (x, y) is shown at (ax + cy, bx + dy). Front cameras mirror as well as turn.
    matrix = first.side_data.get("DISPLAYMATRIX")
    a, b, _, c, d = np.frombuffer(matrix, np.int32)[:5].tolist() if matrix else (1, 0, 0, 0, 1)
    is_sideways = abs(b) > abs(a)
    down, across = (-1 if sign < 0 else 1 for sign in ((b, c) if is_sideways else (d, a)))
    # Phones film in HDR by default, which looks washed out until it is converted.
    is_hdr = first.color_trc in (PQ, HLG)
    colours = {"dst_color_trc": SRGB, "dst_color_primaries": BT709} if is_hdr else {}
    reformatter = pyav().video.reformatter.VideoReformatter()

    def convert(frame: Any) -> np.ndarray:
        pixels = reformatter.reformat(frame, width, height, "rgb24", **colours).to_ndarray()
        return np.ascontiguousarray(
            (pixels.swapaxes(0, 1) if is_sideways else pixels)[::down, ::across]
        )

    return convert


@contextmanager
def frame_writer(path: Path) -> Iterator[Callable[[Frame], None]]:
    """Yields a function that adds a frame to an MP4 file, in the H.264 that every player takes."""
    av = pyav()
    with av.open(str(path.absolute()), "w", "mp4") as container:
        stream = container.add_stream("libx264", options={"preset": "veryfast", "bf": "0"})
        codec, reformatter = stream.codec_context, av.video.reformatter.VideoReformatter()
        codec.pix_fmt, codec.time_base, stream.time_base = "yuv420p", TICK, TICK
        codec.colorspace = codec.color_primaries = codec.color_trc = BT709
        durations: dict[int, int] = {}
        last = -1

        def encode(picture: Any) -> None:
            for packet in stream.encode(picture):
                packet.duration = durations.pop(packet.pts)
                container.mux(packet)

        def write(frame: Frame) -> None:
            nonlocal last
            if last < 0:
                # Colour is stored for pairs of pixels, so the sides must be even.
                codec.height, codec.width = (side + side % 2 for side in frame.pixels.shape[:2])
            rgb = av.VideoFrame.from_ndarray(frame.pixels, "rgb24")
            picture = reformatter.reformat(
                rgb, codec.width, codec.height, "yuv420p", dst_colorspace="ITU709"
            )
            last = max(round(frame.start / TICK), last + 1)
            picture.pts, picture.time_base = last, TICK
            durations[last] = round(frame.duration / TICK)
            encode(picture)

        yield write
        encode(None)
