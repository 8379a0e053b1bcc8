import os
import subprocess
import sys
import threading
from pathlib import Path

import pytest

from tflite.quiet import without_notices

EXPORT = """
import sys
import keras
from nin_keras import Classifier
from tflite.exporting import export

images = keras.Input((4, 4, 3))
model = Classifier(images, keras.layers.Dense(2, "softmax")(keras.layers.Flatten()(images)))
print("Exporting.", file=sys.stderr, flush=True)
export(model, sys.argv[1], quantization="none")
"""


@pytest.mark.slow
def test_an_export_from_python_prints_only_its_own_warning(tmp_path):
    line = [sys.executable, "-c", EXPORT, tmp_path / "m.tflite"]
    options = {"cwd": Path(__file__).parents[2], "env": os.environ | {"TF_CPP_MIN_LOG_LEVEL": "0"}}
    done = subprocess.run(line, **options, capture_output=True, text=True, timeout=200)
    assert (done.returncode, done.stdout) == (0, "")
    (printed,) = done.stderr.partition("Exporting.\n")[2].splitlines()
    assert "not verified on photos" in printed


def test_what_another_thread_writes_meanwhile_is_kept(capfd):
    with without_notices():
        os.write(2, b"INFO: Created TensorFlow Lite XNNPACK delegate for CPU.\n")
        (thread := threading.Thread(target=os.write, args=(2, b"INFO: mine\n"))).start()
        thread.join()
    os.write(2, b"after\n")
    assert capfd.readouterr().err == "INFO: mine\nafter\n"


@pytest.mark.parametrize(
    "setup",
    [
        "os.close(0); os.close(2)",
        "reader, writer = os.pipe(); os.close(reader); os.dup2(writer, 2)",
        "tempfile.tempdir = 'absent'",
    ],
    ids=["closed", "unread", "no writable folder"],
)
def test_the_block_runs_whatever_becomes_of_standard_error(setup):
    program = f"""
import os, tempfile
from contextlib import suppress
from tflite.quiet import without_notices

{setup}
with without_notices(), suppress(OSError):
    os.write(2, b"mine")
print("done")
"""
    line, root = [sys.executable, "-c", program], Path(__file__).parents[2]
    done = subprocess.run(line, cwd=root, capture_output=True, text=True, timeout=60)
    assert (done.returncode, done.stdout) == (0, "done\n")
