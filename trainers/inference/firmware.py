"""The C source that `export` writes beside a TFLite file."""

from pathlib import Path

from nin_keras import own_files
from nin_keras.errors import InputError
from nin_keras.logs import get_logger
from tflite.benchmark.micro_fit import micro_fit, refusal, with_margin
from tflite.c_source import c_name, c_sources
from trainers.inference.output_file import check_output

log = get_logger(__name__)


def check_c_source(output: Path, quantization: str) -> None:
    """Refuses, before any work, source that would not run or would replace a user's file."""
    if quantization in ("dynamic", "float16"):
        raise InputError(
            f"`c_source` is for TFLite Micro, which does not run `quantization={quantization}`. "
            "Use `quantization=full_integer`."
        )
    name = c_name(output.stem)
    for suffix in (".h", ".c"):
        check_output(output.with_name(name + suffix))
    others = (each for each in output.parent.glob("*.tflite") if each.name != output.name)
    namesake = next((each for each in others if c_name(each.stem) == name), None)
    if namesake and output.with_name(f"{name}.c").exists():
        raise InputError(
            f"The C source of {namesake} is called {name}.c too. Give `output` another name."
        )


def warn_of_old_source(output: Path) -> None:
    if own_files.matches_receipt(source := output.with_name(f"{c_name(output.stem)}.c")):
        log.warning(f"{source} still holds an earlier model. To renew it, add `c_source`.")


def write_c_source(output: Path, quantization: str) -> None:
    """Writes a header and a C file that hold the TFLite file `output`."""
    fit = micro_fit(output)
    if fit.runs is False:
        raise InputError(
            f"{output} was written, but not its C source, since {refusal(fit, quantization)}"
        )
    if not fit.arena_bytes:
        log.warning(f"The C source has no size for the arena. To measure it: {fit.reason}.")
    arena = fit.arena_bytes and with_margin(fit.arena_bytes)
    for name, text in c_sources(output.read_bytes(), c_name(output.stem), arena).items():
        check_output(path := output.with_name(name))  # again, since it may have been edited
        own_files.write_table(path, text.encode())
        log.info("Wrote %s.", path)
