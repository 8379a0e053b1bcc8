"""Writes tables of labels for the tests."""

import json

KINDS = ("birch", "hazel", "rowan")


def save(path, rows, delimiter=",", encoding="utf-8"):
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".jsonl":
        lines = [json.dumps(dict(zip(rows[0], row, strict=True))) for row in rows[1:]]
    else:
        lines = [delimiter.join(map(str, row)) for row in rows]
    path.write_bytes("".join(f"{line}\r\n" for line in lines).encode(encoding))
