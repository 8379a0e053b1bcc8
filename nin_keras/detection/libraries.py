"""The libraries of the `detect` extra."""

from importlib import import_module
from typing import Any

from nin_keras.errors import InputError

INSTALL = "Install it with pip install 'nin-keras[detect]', or in a checkout with '.[detect]'."


def require_extra() -> None:
    """So that a missing library ends a command before its work and not after."""
    to_ascii("")


def to_ascii(text: str) -> str:
    return _module("anyascii").anyascii(text)


def pyav() -> Any:
    return _module("av", "Video")


def opencv_segmentation() -> Any:
    if not hasattr(opencv := _module("cv2"), "ximgproc"):
        raise InputError(
            "Selective search needs opencv-contrib-python-headless, which another OpenCV package "
            "has overwritten. Uninstall them all, and install only that one."
        )
    return opencv.ximgproc.segmentation


def _module(name: str, use: str = "Detection") -> Any:
    try:
        return import_module(name)
    except ImportError as error:
        raise InputError(f"{use} needs the `detect` extra ({error}). {INSTALL}") from error
