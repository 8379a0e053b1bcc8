"""Where the page gets LiteRT.js: from a CDN, or from a copy in the site."""

import json
from pathlib import Path

from nin_keras.errors import InputError

VERSION = "2.5.3"
CORE, UTILITIES = "@litertjs/core", "@litertjs/wasm-utils"
CDN = "https://cdn.jsdelivr.net/npm/"
IN_SITE = "runtime/"
INSTALL = f"npm install {CORE}@{VERSION} {UTILITIES}@{VERSION}"
# A browser loads one of these builds. The fourth, with threads, needs headers that few hosts send.
BUILDS = [f"wasm/litert_wasm_{build}internal" for build in ("", "compat_", "jspi_")]
FILES = {
    CORE: ["dist/index.js", *(build + suffix for build in BUILDS for suffix in (".js", ".wasm"))],
    UTILITIES: ["dist/index.js"],
}


def address(package: str, name: str, local: bool) -> str:
    """Of one of a package's files, as the page asks for it."""
    return f"./{_in_site(package, name)}" if local else f"{CDN}{package}@{VERSION}/{name}"


def copied_names() -> list[str]:
    return [_in_site(package, name) for package, names in FILES.items() for name in names]


def read_install(folder: Path) -> dict[str, bytes]:
    """The files of an npm install, by their names in the site."""
    core = _find(CORE, folder, [folder, folder / CORE, folder / "node_modules" / CORE]).resolve()
    utilities = _find(
        UTILITIES, folder, [core / "node_modules" / UTILITIES, core.with_name("wasm-utils")]
    )
    return {
        _in_site(package, name): (root / name).read_bytes()
        for package, root in ((CORE, core), (UTILITIES, utilities))
        for name in FILES[package]
    }


def _in_site(package: str, name: str) -> str:
    return f"{IN_SITE}{package.partition('/')[2]}/{name}"


def _find(package: str, given: Path, places: list[Path]) -> Path:
    cause = f"has no complete copy of {package}"
    for place in places:
        try:
            manifest = json.loads((place / "package.json").read_bytes())
            name, version = manifest["name"], manifest["version"]
        except (OSError, ValueError, LookupError, TypeError):
            continue
        if name == package and version != VERSION:
            cause = f"has {package} {version}, and the page needs {VERSION}"
        elif name == package and all((place / file).is_file() for file in FILES[package]):
            return place
    raise InputError(
        f"`runtime={given}` {cause}. Run `{INSTALL}`, and give `runtime=node_modules/{CORE}`."
    )
