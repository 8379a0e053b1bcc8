"""Messages name options as Python does, in backticks. A command shows them as its flags."""

import re

from trainers.options.commands import OPTIONS

# Arguments of the library that a command fills from a flag of another name.
FLAGS_OF_ARGUMENTS = {
    "calibration": "data",
    "dataset": "data",
    "input_shape": "image_size",
}
MENTION = re.compile(r"`([a-z_]+)(?:=([^`]*))?`")


def with_flags(message: str) -> str:
    """Turns "`batch_norm=True`" into "--batch_norm=true". Other quoted words stay as they are."""

    def as_flag(mention: re.Match[str]) -> str:
        name, value = FLAGS_OF_ARGUMENTS.get(mention[1], mention[1]), mention[2]
        if name not in OPTIONS or OPTIONS[name].form in ("positional", "python"):
            return mention[0]
        if value is None:
            return f"--{name}"
        return f"--{name}={value.lower() if value in ('True', 'False') else value}"

    return MENTION.sub(as_flag, message)
