"""Serves a site's folder with Python's own server, and says how to reach it."""

import io
import ipaddress
import socket
from contextlib import suppress
from functools import partial
from http import HTTPStatus
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

import psutil
import segno

from nin_keras.errors import InputError
from nin_keras.logs import get_logger

log = get_logger(__name__)

HOST, PORT = "127.0.0.1", 8000
PLAIN_HTTP = (
    "Anyone on this network can open the site. Over plain HTTP a phone can pick and take photos, "
    "and check its CPU. Live video and the GPU need HTTPS: the page says how to get them."
)


class _Handler(SimpleHTTPRequestHandler):
    # Windows takes these from its registry, and a browser refuses a module of the wrong type.
    extensions_map = {".js": "text/javascript", ".wasm": "application/wasm"}  # noqa: RUF012

    def send_head(self) -> Any:
        """Only files that really lie in the folder, and no hidden ones, such as .git."""
        with suppress(ValueError, OSError):
            path = Path(self.translate_path(self.path))
            path = path / "index.html" if path.is_dir() else path
            if path.is_file():  # first, since Python cannot resolve links that the system refuses
                parts = path.resolve().relative_to(self.directory).parts
                if not any(part.startswith(".") for part in parts):
                    return super().send_head()
        return self.send_error(HTTPStatus.NOT_FOUND)

    def end_headers(self) -> None:
        self.send_header("Cache-Control", "no-cache")  # the site may be written again
        super().end_headers()

    def handle(self) -> None:
        with suppress(ConnectionError):  # a tab was closed
            super().handle()

    def log_message(self, format: str, *args: Any) -> None:
        log.debug("%r", format % args)


def open_server(folder: Path, host: str = HOST, port: int = PORT) -> ThreadingHTTPServer:
    class Server(ThreadingHTTPServer):
        address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        request_queue_size = 64  # a browser asks for all the modules at once

    try:
        return Server((host, port), partial(_Handler, directory=str(folder.resolve())))
    except (OSError, TypeError) as error:  # the latter for a name that cannot be encoded
        raise InputError(
            f"Cannot listen on {host}, port {port} ({error}). Give `host` one of this machine's "
            "addresses, and `port` one that is free: `port=0` finds one."
        ) from error


def serve_until_interrupted(folder: Path, host: str, port: int) -> None:
    with open_server(folder, host, port) as server, suppress(KeyboardInterrupt):
        log.info("%s", directions(*server.socket.getsockname()[:2]))
        server.serve_forever()


def directions(host: str, port: int) -> str:
    """What to open, given the address that the server is bound to."""

    def url(address: str) -> str:
        return f"http://[{address}]:{port}/" if ":" in address else f"http://{address}:{port}/"

    bound = ipaddress.ip_address(host)
    here = ("::1" if bound.version == 6 else HOST) if bound.is_unspecified else host
    serving = f"Serving at {url(here)} until Ctrl-C."
    if bound.is_loopback:
        return f"{serving}\nTo let in a phone on the same network, add `host=0.0.0.0`."
    if not (urls := list(map(url, _network_addresses() if bound.is_unspecified else [host]))):
        return f"{serving}\nThis machine is on no network, so a phone cannot reach it."
    code = io.StringIO()
    segno.make_qr(urls[0]).terminal(code, compact=True)
    others = f" If it does not answer, try {' or '.join(urls[1:])}" if urls[1:] else ""
    phone = f"On a phone on the same network, scan this or open {urls[0]}{others}"
    return "\n".join([serving, phone, code.getvalue() + PLAIN_HTTP])


def _network_addresses() -> list[str]:
    """Likeliest first: Wi-Fi is mostly 192.168 or 10, and Docker's networks are 172."""
    connected = {name for name, state in psutil.net_if_stats().items() if state.isup}
    found = [
        each.address
        for name, addresses in psutil.net_if_addrs().items()
        for each in addresses
        if name in connected and each.family == socket.AF_INET
    ]
    usable = [address for address in found if not address.startswith(("127.", "169.254."))]
    return sorted(usable, key=lambda a: (not a.startswith("192.168."), not a.startswith("10.")))
