"""Keeps the routine notices of TensorFlow, its converter and LiteRT off standard error."""

import os
import re
import tempfile
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import IO

STDERR = 2
NOTICES = re.compile(
    rb"INFO: Created TensorFlow Lite XNNPACK delegate for CPU\.\n"
    rb"|WARNING: All log messages before absl::InitializeLog\(\) is called are written to STDERR\n"
    rb"|[IW]\d{4} [\d:. ]+ "
    rb"(port|cudart_stub|"
    rb"devices|single_machine|tf_tfl_flatbuffer_helpers|flatbuffer_export)\.cc:\d+\] .*\n"
)

_redirecting = threading.RLock()


@contextmanager
def without_notices() -> Iterator[None]:
    """Holds standard error back during the block, and then passes on all but the notices.

    Native code writes them straight to the descriptor, and Python has no setting for them.
    """
    with _redirecting, ExitStack() as stack:
        # A service may have no standard error, and a device no writable folder.
        with suppress(OSError):
            stderr = stack.enter_context(os.fdopen(os.dup(STDERR), "wb", buffering=0))
            held = stack.enter_context(tempfile.TemporaryFile())
            stack.callback(_pass_on, held, stderr)
            os.dup2(held.fileno(), STDERR)
        yield


def _pass_on(held: IO[bytes], stderr: IO[bytes]) -> None:
    os.dup2(stderr.fileno(), STDERR)
    held.seek(0)
    with suppress(OSError):  # its reader has gone
        stderr.write(NOTICES.sub(b"", held.read()))
