"""Writes the site: the page, the model, the known answers and perhaps the runtime."""

import base64
import hashlib
import io
import json
import zlib
from importlib import resources
from pathlib import Path
from typing import Any

import jinja2
from PIL import Image

from nin_keras.data import Dataset
from nin_keras.data.wording import printable
from nin_keras.errors import InputError
from nin_keras.files import check_writable, write_atomically
from nin_keras.logs import get_logger
from tflite.archive import read_details
from tflite.benchmark.latency import latency
from tflite.interpreter import open_interpreter, read_file
from tflite.predictor import TFLiteModel
from tflite.runtime import RUNNERS, load
from trainers.website import litert, server
from trainers.website.known_answers import PICTURES, KnownAnswer, known_answers

log = get_logger(__name__)

PAGE = resources.files("trainers.website") / "page"
REPORT_STYLE = resources.files("trainers.report") / "templates" / "report.css"
MODEL_FILE, ANSWERS_FILE = "model.tflite", "known-answers.json"
PICTURE_FILES = [f"check/{number}.png" for number in range(PICTURES)]


def make_site(
    model: Path,
    output_dir: Path | None = None,
    runtime: Path | None = None,
    data: str | Dataset | None = None,
    serve: bool = False,
    host: str | None = None,
    port: int | None = None,
) -> dict[str, Any]:
    if not serve and (host, port) != (None, None):
        raise InputError("`host` and `port` are for serving the site. Add `serve`, or drop them.")
    content = read_file(model)
    _check_model(content, str(model))
    of_run = model.name == "model.tflite"
    folder = output_dir or model.with_name("site" if of_run else f"{model.stem}-site")
    _check_folder(folder)
    copied = litert.read_install(runtime) if runtime else {}
    known = known_answers(opened := load(model), data)

    title = printable(model.absolute().parent.name if of_run else model.stem)
    milliseconds = latency(content).median_ms
    # The answers go first, since they mark the folder as a site, and the page goes last.
    files = _answer_files(known, content, milliseconds) | {MODEL_FILE: content} | copied
    files |= _page_files(title, local=bool(runtime))
    for name, file in files.items():
        write_atomically(folder / name, file)
    # An earlier site's photos must not be published with this one.
    for name in {*PICTURE_FILES, *litert.copied_names()} - set(files):
        (folder / name).unlink(missing_ok=True)

    warnings = _warnings(opened, known, data is not None, folder)
    for warning in warnings:
        log.warning("%s", warning)
    if serve:
        log.info("The site is in %s.", folder)
        port = server.PORT if port is None else port
        server.serve_until_interrupted(folder, host or server.HOST, port)
    return {
        "folder": str(folder),
        "size_bytes": sum(map(len, files.values())),
        "offline": bool(runtime),
        "latency_ms": milliseconds,
        "warnings": warnings,
    }


def _check_model(content: bytes, source: str) -> None:
    open_interpreter(content, source=source)  # refuses a damaged file
    if not (details := read_details(content, source)):
        raise InputError(
            f"{source} was not exported by nin-keras, so the page cannot read its labels and its "
            "resize rule. Export the Keras model with `python -m trainers.export`."
        )
    if details["task"] not in RUNNERS:
        raise InputError(
            f"The page cannot show a model for {details['task']}, such as {source}. Run it with "
            "`tflite.runtime.load`."
        )


def _check_folder(folder: Path) -> None:
    """Refuses a folder with other files, which would be overwritten or published."""
    check_writable("output_dir", folder, folder)
    if any(folder.glob("[!.]*")) and not (folder / ANSWERS_FILE).is_file():
        raise InputError(
            f"{folder} has other files, and all of a site's folder gets published. Give "
            "`output_dir` a new or empty folder."
        )


def _answer_files(known: list[KnownAnswer], model: bytes, milliseconds: float) -> dict[str, bytes]:
    """The pictures and their answers, with a hash of each file that the answers depend on.

    The hash is CRC-32, because a page that came over plain HTTP has no `crypto.subtle`.
    """
    pictures, answers = {}, []
    for name, each in zip(PICTURE_FILES, known, strict=False):
        # Every browser decodes a PNG to the same pixels.
        Image.fromarray(each.picture).save(picture := io.BytesIO(), "png")
        pictures[name] = picture.getvalue()
        answers.append({"picture": name, "findings": each.findings})
    hashes = {name: zlib.crc32(file) for name, file in (pictures | {MODEL_FILE: model}).items()}
    document = {"crc32": hashes, "latency_ms": milliseconds, "answers": answers}
    return {ANSWERS_FILE: json.dumps(document).encode(), **pictures}


def _page_files(title: str, local: bool) -> dict[str, bytes]:
    imports = {name: litert.address(name, "dist/index.js", local) for name in litert.FILES}
    import_map = json.dumps({"imports": imports})
    template = jinja2.Template((PAGE / "index.html").read_text("utf-8"), autoescape=True)
    page = template.render(
        title=title,
        import_map=import_map,
        import_map_hash=base64.b64encode(hashlib.sha256(import_map.encode()).digest()).decode(),
        wasm=litert.address(litert.CORE, "wasm/", local),
        cdn=[] if local else [litert.address(name, "", local) for name in litert.FILES],
    )
    static = [file for file in PAGE.iterdir() if file.name.endswith((".js", ".css"))]
    files = {file.name: file.read_bytes() for file in [*static, REPORT_STYLE]}
    return files | {"index.html": page.encode()}


def _warnings(
    model: TFLiteModel, known: list[KnownAnswer], has_photos: bool, folder: Path
) -> list[str]:
    warnings = []
    if has_photos:
        warnings.append(
            f"Small copies of photos from `data` are in {folder / 'check'}, and anyone who can "
            "open the site can see them. If they are private, write it again without `data`."
        )
    scores = (finding["score"] for each in known for finding in each.findings)
    if not any(score >= (model.min_score or 0) for score in scores):
        warnings.append(
            "The model finds nothing in the pictures of the device check, so that check says "
            "little. Give `data` photos of what it looks for."
        )
    return warnings
