"""Write a web page that runs a TFLite file in a browser, and serve it to your phone."""

from argparse import Namespace

from trainers import api
from trainers.cli.command import run
from trainers.cli.parser import Parser, options_of
from trainers.report.result import Result

__all__ = ["main", "parser"]


def parser() -> Parser:
    return Parser("web", __doc__)


def main(flags: Namespace) -> Result:
    site = api.web(**options_of(flags))
    runtime = "It works offline." if site["offline"] else "It loads LiteRT.js from a CDN."
    size, hint = site["size_bytes"] / 1e6, "" if flags.serve else " To try it here, add --serve."
    summary = f"The site is in {site['folder']} ({size:.1f} MB), ready for any web host.{hint}"
    return Result(site, f"{summary}\n{runtime}")


if __name__ == "__main__":
    run(parser(), main)
