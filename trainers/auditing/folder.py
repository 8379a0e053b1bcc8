"""The audit's folder, which is never inside the data and never replaces a user's file."""

import hashlib
import os
import re
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

from nin_keras.errors import InputError
from nin_keras.files import atomic_path, check_writable
from trainers.labelling.folders import require_apart
from trainers.report.spreadsheet import csv_bytes

# The page has the hash of its table, which tells whether anybody has since made notes in that.
MARK = re.compile(rb'<meta name="nin-keras-audit" content="(\w+)">')


class AuditFolder:
    def __init__(self, path: Path, data: Any) -> None:
        """Refuses a folder that cannot be used, before any work."""
        self.path, self.page, self.table = path, path / "audit.html", path / "audit.csv"
        check_writable("output_dir", path, path)
        require_apart(self.table, data)
        self._require_no_other_work()

    def write(
        self, header: Sequence[str], rows: Iterable[Sequence[Any]], page: Callable[[str], bytes]
    ) -> None:
        """Writes the table and the page. `page` is given the table's hash, for its `MARK`."""
        with atomic_path(self.table) as new_table, atomic_path(self.page) as new_page:
            new_table.write_bytes(csv_bytes(header, rows))
            new_page.write_bytes(page(_digest(new_table)))
            self._require_no_other_work()
            # So that a crash between the two never leaves a page with another audit's table.
            self.table.unlink(missing_ok=True)

    def _require_no_other_work(self) -> None:
        mark = MARK.search(self.page.read_bytes()) if self.page.is_file() else None
        untouched = mark and self.table.is_file() and mark[1].decode() == _digest(self.table)
        for path, is_ours in ((self.page, mark), (self.table, untouched)):
            if os.path.lexists(path) and not is_ours:
                raise InputError(
                    f"{path} was edited, or is not from an audit, and this one would replace it. "
                    "Move it away, or use another `output_dir`."
                )


def _digest(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()
