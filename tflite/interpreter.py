"""Opens any TFLite file in LiteRT, and runs it in normal arithmetic or in FP16."""

from pathlib import Path
from typing import Any

import numpy as np
from ai_edge_litert.interpreter import Interpreter

from nin_keras.errors import InputError
from tflite.archive import read_details
from tflite.fp16_process import FP16Process
from tflite.quiet import without_notices
from tflite.task_metadata import require_archive

IDENTIFIER = b"TFL3"
UNNAMED = "The model"

Details = dict[str, Any]
"""LiteRT's description of a tensor."""


def read_file(path: str | Path) -> bytes:
    """Returns the bytes of a TFLite file, and refuses any other."""
    path = Path(path).expanduser()
    if not path.is_file():
        cause = "is a folder" if path.is_dir() else "does not exist"
        raise InputError(f"{path} {cause}. Give a .tflite file, such as a run's model.tflite.")
    with path.open("rb") as file:
        if file.read(8)[4:] != IDENTIFIER:
            raise InputError(
                f"{path} is not a TFLite file. `python -m trainers.export` makes one from a "
                ".keras model."
            )
    return path.read_bytes()


def open_interpreter(content: bytes, threads: int = 1, source: str = UNNAMED) -> Interpreter:
    """Returns an interpreter that is ready to run."""
    read_details(content, source)  # first, because LiteRT can crash on a damaged file
    try:
        interpreter = Interpreter(model_content=content, num_threads=threads)
        with without_notices():
            interpreter.allocate_tensors()
        if not (interpreter.get_input_details() and interpreter.get_output_details()):
            raise ValueError("it has no input or no output")
    except (RuntimeError, ValueError) as error:
        raise InputError(
            f"{source} does not load in LiteRT: it is damaged, or needs operators that are not "
            f"built in. Export it again. LiteRT says: {str(error).strip()}"
        ) from error
    require_archive(content, source)
    return interpreter


class Runner:
    """Runs a file on one image at a time.

    Args:
        fp16: Whether float operators compute in FP16, as a phone's GPU does by default.
    """

    def __init__(
        self, content: bytes, source: str = UNNAMED, *, threads: int = 1, fp16: bool = False
    ) -> None:
        self._source = source
        self._interpreter = open_interpreter(content, threads, source)
        self.inputs: list[Details] = self._interpreter.get_input_details()
        self.outputs: list[Details] = self._interpreter.get_output_details()
        self._fp16 = FP16Process(content, self.outputs) if fp16 else None

    def __call__(self, image: np.ndarray) -> list[np.ndarray]:
        """Returns the real values of the outputs, for a batch of this one image."""
        batch = image[None].astype(self.inputs[0]["dtype"])
        try:
            outputs = self._fp16(batch) if self._fp16 else self._invoke(batch)
        except RuntimeError as error:
            raise InputError(
                f"{self._source} does not run in LiteRT, so it is probably damaged. Export it "
                f"again. LiteRT says: {str(error).strip()}"
            ) from error
        return list(map(_dequantized, outputs, self.outputs))

    def _invoke(self, batch: np.ndarray) -> list[np.ndarray]:
        self._interpreter.set_tensor(self.inputs[0]["index"], batch)
        self._interpreter.invoke()
        return [self._interpreter.get_tensor(output["index"]) for output in self.outputs]


def _dequantized(values: np.ndarray, tensor: Details) -> np.ndarray:
    scale, zero_point = tensor["quantization"]
    return (values.astype(np.float32) - zero_point) * scale if scale else values
