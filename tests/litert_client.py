"""Needs only LiteRT and NumPy. Gives FOLDER/N.npy to FOLDER/N.tflite, and writes FOLDER/N.npz.

litert_client.py FOLDER [fp16]
"""

import sys
from pathlib import Path

import numpy as np
from ai_edge_litert.compiled_model import CompiledModel
from ai_edge_litert.interpreter import Interpreter
from ai_edge_litert.options import Options

FORCE_FP16 = 7  # XNNPACK's flags: both 8-bit kinds, and FP16 for all float arithmetic


def run(interpreter, path, photos):
    for photo in photos:
        interpreter.set_tensor(interpreter.get_input_details()[0]["index"], photo[None])
        interpreter.invoke()
        yield [interpreter.get_tensor(own["index"]) for own in interpreter.get_output_details()]


def run_in_fp16(interpreter, path, photos):
    options = Options()
    options.cpu_options.xnnpack_flags = FORCE_FP16
    model = CompiledModel.from_file(str(path), options=options)
    inputs, outputs = model.create_input_buffers(0), model.create_output_buffers(0)
    for photo in photos:
        inputs[0].write(photo[None])
        model.run_by_index(0, inputs, outputs)
        yield [
            buffer.read(int(own["shape"].prod()), own["dtype"]).reshape(own["shape"])
            for buffer, own in zip(outputs, interpreter.get_output_details(), strict=True)
        ]


runner = run_in_fp16 if sys.argv[2:] == ["fp16"] else run
for path in Path(sys.argv[1]).glob("*.tflite"):
    interpreter = Interpreter(str(path))
    interpreter.allocate_tensors()
    photos = np.load(path.with_suffix(".npy")).astype(interpreter.get_input_details()[0]["dtype"])
    names = [own["name"] for own in interpreter.get_output_details()]
    answers = map(np.concatenate, zip(*runner(interpreter, path, photos), strict=True))
    np.savez(path.with_suffix(".npz"), **dict(zip(names, answers, strict=True)))
