"""Opens any TFLite file in LiteRT, and runs it in normal arithmetic or in FP16."""

import math
from pathlib import Path
from typing import Any

import numpy as np
from ai_edge_litert.compiled_model import CompiledModel
from ai_edge_litert.interpreter import Interpreter
from ai_edge_litert.options import Options

from nin_keras.errors import InputError
from tflite.archive import verify_checksum
from tflite.task_metadata import require_archive

IDENTIFIER = slice(4, 8)
UNNAMED = "The model"
# XNNPACK's flags for signed and unsigned 8-bit operators, and FORCE_FP16.
FP16_FLAGS = 0b111

Details = dict[str, Any]
"""LiteRT's description of a tensor."""


class NoFP16Error(RuntimeError):
    """XNNPACK cannot run the file in FP16 here, as on a CPU without AVX2 or Armv8.2."""


def read_file(path: str | Path) -> bytes:
    """The bytes of a TFLite file, or a clear error."""
    path = Path(path).expanduser()
    if not path.is_file():
        cause = "is a folder" if path.is_dir() else "does not exist"
        raise InputError(f"{path} {cause}. Give a .tflite file, such as a run's model.tflite.")
    with path.open("rb") as file:
        if file.read(IDENTIFIER.stop)[IDENTIFIER] != b"TFL3":
            raise InputError(
                f"{path} is not a TFLite file. `python -m trainers.export` makes one from a "
                ".keras model."
            )
    return path.read_bytes()


def content_and_source(model: str | Path | bytes) -> tuple[bytes, str]:
    """A file's bytes, and what messages call it."""
    return (model, UNNAMED) if isinstance(model, bytes) else (read_file(model), str(model))


def open_interpreter(content: bytes, threads: int = 1, source: str = UNNAMED) -> Interpreter:
    """An interpreter that is ready to run."""
    # First, because LiteRT can crash on a damaged file.
    verify_checksum(content, source)
    try:
        interpreter = Interpreter(model_content=content, num_threads=threads)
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
        if fp16:
            self._interpreter = _FP16Interpreter(content, threads, self.inputs + self.outputs)

    def run(self, image: np.ndarray) -> None:
        first = self.inputs[0]
        try:
            self._interpreter.set_tensor(first["index"], image[None].astype(first["dtype"]))
            self._interpreter.invoke()
        except RuntimeError as error:
            raise InputError(
                f"{self._source} does not run in LiteRT, so it is probably damaged. Export it "
                f"again. LiteRT says: {str(error).strip()}"
            ) from error

    def read(self, output: Details) -> np.ndarray:
        """One of `outputs`, after `run`."""
        return self._interpreter.get_tensor(output["index"])


class _FP16Interpreter:
    """`Interpreter`'s methods on a `CompiledModel`, since only that takes XNNPACK's flags."""

    def __init__(self, content: bytes, threads: int, tensors: list[Details]) -> None:
        options = Options()
        options.cpu_options.num_threads = threads
        options.cpu_options.xnnpack_flags = FP16_FLAGS
        self._content = content  # the model reads its weights from here
        try:
            self._model = CompiledModel.from_buffer(content, options=options)
            self._inputs = self._model.create_input_buffers(0)
            self._outputs = self._model.create_output_buffers(0)
        except RuntimeError as error:
            raise NoFP16Error(str(error).strip()) from error
        pairs = zip(tensors, self._inputs + self._outputs, strict=True)
        self._tensors = {details["index"]: (details, buffer) for details, buffer in pairs}

    def set_tensor(self, index: int, values: np.ndarray) -> None:
        self._tensors[index][1].write(values)

    def invoke(self) -> None:
        self._model.run_by_index(0, self._inputs, self._outputs)

    def get_tensor(self, index: int) -> np.ndarray:
        details, buffer = self._tensors[index]
        shape, dtype = details["shape"], np.dtype(details["dtype"])
        # As bytes, because a buffer cannot read int16.
        return buffer.read(math.prod(shape) * dtype.itemsize, np.int8).view(dtype).reshape(shape)
