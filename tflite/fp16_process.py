"""Runs a TFLite file in FP16, in a process of its own.

Only LiteRT's `CompiledModel` takes XNNPACK's flags. It loads every accelerator that it can find,
and reports on each to standard error, even as the process exits.
"""

import pickle
import sys
import weakref
from subprocess import DEVNULL, PIPE, Popen
from typing import Any

import numpy as np
from ai_edge_litert.compiled_model import CompiledModel
from ai_edge_litert.options import Options

# -P keeps this folder's modules from hiding others.
COMMAND = [sys.executable, "-P", __file__]
# XNNPACK's flags for signed and unsigned 8-bit operators, and FORCE_FP16.
FLAGS = 0b111


class NoFP16Error(RuntimeError):
    """XNNPACK cannot run the file in FP16 here, as on a CPU without AVX2 or Armv8.2."""


class FP16Process:
    """Called with the file's input, it returns the `outputs`, which are LiteRT's details."""

    def __init__(self, content: bytes, outputs: list[dict[str, Any]]) -> None:
        self._child: Any = Popen(COMMAND, stdin=PIPE, stdout=PIPE, stderr=DEVNULL)
        weakref.finalize(self, _stop, self._child)
        self((content, [np.empty(output["shape"], output["dtype"]) for output in outputs]))

    def __call__(self, request: Any) -> list[np.ndarray]:
        try:
            _send(request, self._child.stdin)
            return pickle.load(self._child.stdout)
        except (BrokenPipeError, EOFError) as error:
            raise NoFP16Error(f"it ended in FP16 with status {self._child.wait()}") from error


def _stop(child: Popen) -> None:
    child.kill()
    child.communicate()


def _send(message: Any, pipe: Any) -> None:
    pickle.dump(message, pipe)
    pipe.flush()


def _serve() -> None:
    content, arrays = pickle.load(sys.stdin.buffer)
    options = Options()
    options.cpu_options.num_threads = 1
    options.cpu_options.xnnpack_flags = FLAGS
    model = CompiledModel.from_buffer(content, options=options)
    inputs, outputs = model.create_input_buffers(0), model.create_output_buffers(0)
    while True:
        _send(arrays, sys.stdout.buffer)
        inputs[0].write(pickle.load(sys.stdin.buffer))
        model.run_by_index(0, inputs, outputs)
        for array, output in zip(arrays, outputs, strict=True):
            # As bytes, because a buffer cannot read int16.
            array[...] = output.read(array.nbytes, np.int8).view(array.dtype).reshape(array.shape)


if __name__ == "__main__":
    _serve()
