import ast
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
FLAG = re.compile(r"(?<![\w-])--[a-z]")


@pytest.mark.parametrize("package", ["nin_keras", "tflite"])
def test_the_library_names_no_flag(package):
    strings = [
        (f"{path.relative_to(ROOT)}:{node.lineno}", node.value)
        for path in (ROOT / package).rglob("*.py")
        if path.name != "npu_fit.py"  # its flags are Vela's, and are in no message
        for node in ast.walk(ast.parse(path.read_text("utf-8")))
        if isinstance(node, ast.Constant) and isinstance(node.value, str)
    ]
    assert strings
    assert [place for place, text in strings if FLAG.search(text) or text.endswith("--")] == []
