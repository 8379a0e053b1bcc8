"""Runs a TFLite file in FP16, in a process of its own.

Only LiteRT's `CompiledModel` takes XNNPACK's flags. It loads every accelerator that it can find,
and reports on each to standard error, even as the process exits.
"""

import os
import pickle
import sys
from queue import Empty, SimpleQueue
from subprocess import DEVNULL, PIPE, Popen
from typing import Any

import numpy as np

# -P keeps this folder's modules from hiding others.
COMMAND = [sys.executable, "-P", __file__]
# XNNPACK's flags for signed and unsigned 8-bit operators, and FORCE_FP16.
FLAGS = 0b111

# A process takes a second to start, so it is used again. It ends when its pipe closes.
_idle: SimpleQueue[Popen] = SimpleQueue()


class NoFP16Error(RuntimeError):
    """XNNPACK cannot run the file in FP16 here, as on a CPU without AVX2 or Armv8.2."""


class FP16Process:
    """Called with the file's input, it returns the `outputs`, which are LiteRT's details."""

    _has_answered = False

    def __init__(self, content: bytes, outputs: list[dict[str, Any]]) -> None:
        self._child: Any = _running_child()
        self((content, [np.zeros(output["shape"], output["dtype"]) for output in outputs]))

    def __call__(self, request: Any) -> list[np.ndarray]:
        self._has_answered = False
        try:
            _send(request, self._child.stdin)
            answer = pickle.load(self._child.stdout)
        except (BrokenPipeError, EOFError, pickle.UnpicklingError) as error:
            self._child.kill()
            raise NoFP16Error(f"it ended in FP16 with status {self._child.wait()}") from error
        self._has_answered = True
        return answer

    def __del__(self) -> None:
        if self._has_answered:  # or the next file would get this one's answer
            _idle.put(self._child)


def _running_child() -> Popen:
    try:
        child = _idle.get_nowait()
    except Empty:
        # It finds LiteRT wherever this program did, and leaves Ctrl-C to this program.
        env = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))}
        return Popen(
            COMMAND, stdin=PIPE, stdout=PIPE, stderr=DEVNULL, env=env, start_new_session=True
        )
    return child if child.poll() is None else _running_child()


def _send(message: Any, pipe: Any) -> None:
    pickle.dump(message, pipe)
    pipe.flush()


def _serve() -> None:
    from ai_edge_litert.compiled_model import CompiledModel
    from ai_edge_litert.options import Options

    options = Options()
    options.cpu_options.num_threads = 1
    options.cpu_options.xnnpack_flags = FLAGS
    while True:
        request = pickle.load(sys.stdin.buffer)
        if isinstance(request, tuple):
            content, arrays = request
            model = CompiledModel.from_buffer(content, options=options)
            inputs, outputs = model.create_input_buffers(0), model.create_output_buffers(0)
        else:
            inputs[0].write(request)
            model.run_by_index(0, inputs, outputs)
            for array, output in zip(arrays, outputs, strict=True):
                # As bytes, because a buffer cannot read int16.
                array.flat = output.read(array.nbytes, np.int8).view(array.dtype)
        _send(arrays, sys.stdout.buffer)


if __name__ == "__main__":
    _serve()
