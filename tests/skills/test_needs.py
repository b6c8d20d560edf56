"""Working out what a skill needs from its files."""

import sys

import pytest

from orkas_host.dependencies.dependency import Dependency
from orkas_host.dependencies.failures import newer_python_for
from orkas_host.dependencies.imports import imports_in
from orkas_host.dependencies.install_lines import install_lines
from orkas_host.dependencies.package_names import PackageNames
from support.repos import skill, write_files

PYTHON = '''"""Usage:
import from_docstring
"""
import os, yaml as y, numpy.linalg  # A comment
from PIL import Image
from . import sibling
from helper import thing
from core.frames import draw
try:
    import ujson as json
except ImportError:
    import fallback
try:
    import requests
except ImportError:
    sys.exit("Install it")
if sys.platform == "win32":
    import winreg_extra
def later():
    import oddname
    return os.environ["SHOP_API_KEY"], os.environ.get("MODE_KEY", "plain"), run(["soffice", "--headless"])
'''
INSTRUCTIONS = """
Install it with `pip install "markitdown[pptx]" PyTDC`, and `npm install -g pptxgenjs`.
No pip install needed else.

    pip install gpu-extra
    pip install --index-url https://example.com/simple internal

```python
import pandas, torch, my_project
from tdc import data
```
```js
import React from "react";
```
"""


def needs_of(machine, name="a"):
    [found] = (each for each in machine.json("skill", "list")["skills"] if each["name"] == name)
    assert found["ready"] == (not found["needs"])
    return {(each["kind"], each["name"] + "?" * each["guess"]) for each in found["needs"]}


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_needs_come_from_scripts_code_blocks_and_install_lines(machine, line_end):
    files = {"a/SKILL.md": skill("a") + INSTRUCTIONS, "a/scripts/go.py": "\ufeff" + PYTHON}
    files |= dict.fromkeys(("a/scripts/helper.py", "a/core/frames.py"), "")
    files |= {
        "a/tests/test_it.py": "import pytest",
        "a/scripts/b.mjs": 'import "node:fs";\nimport d from "docx";',
    }
    source = machine.source("kit", {name: text.replace("\n", line_end) for name, text in files.items()})
    assert "Ready to run: 0 of 1 skill." in machine.orkas("pkg", "install", source).stdout
    python = "pyyaml numpy pillow requests oddname? markitdown PyTDC pandas"
    assert {each for each in needs_of(machine) if each[0] != "program"} == {
        *(("python", each) for each in python.split()),
        *(("node", each) for each in ("docx", "pptxgenjs")),
        ("secret", "SHOP_API_KEY"),
    }


def test_programs_and_secrets_are_named_with_their_commands_until_they_are_there(machine):
    script = 'import os, subprocess\nsubprocess.run(["qpdf", "--check", os.environ["SHOP_TOKEN"]])'
    machine.install("kit", {"a/SKILL.md": skill("a"), "a/go.py": script})
    machine.env["PATH"] = f"{machine.env['PATH'].partition(':')[0]}:{write_files(machine.root / 'bin', {})}"
    shown = machine.orkas("skill", "show", "a").stdout
    assert ("install qpdf" in shown, "orkas secret set SHOP_TOKEN --for kit" in shown) == (True, True)
    machine.orkas("secret", "set", "SHOP_TOKEN", "--for", "kit", stdin="t0ken-of-the-shop")
    (machine.root / "bin/qpdf").symlink_to("/bin/true")
    assert needs_of(machine) == set()


def test_an_edit_of_a_custom_skill_shows(machine):
    machine.add_custom({"a/SKILL.md": skill("a"), "a/go.py": "import json"})
    assert needs_of(machine) == set()
    machine.add_custom({"a/go.py": "import fitz"})
    assert needs_of(machine) == {("python", "pymupdf")}


@pytest.mark.parametrize(
    ("name", "text", "modules"),
    [
        ("a.sh", """python3 -c "import a, b; print(1)" | python -m c.d && python -m json.tool""", "a b c"),
        ("a.sh", "python - <<'EOF'\nfrom a.b import c\nEOF", "a"),
        ("a.sh", "node -v; cat > vite.config.js <<EOF\nimport a from 'vite'\nEOF", ""),
        (
            "a.js",
            "const a = require('a/b'), fs = require('fs');\n// require('c')\nimport {\n x\n} from '@d/e'",
            "a @d/e",
        ),
        ("a.ts", "import type { A } from 'a';\nimport b from './b';\nimport c from 'node:path';", ""),
        ("run", "#!/usr/bin/env python3\nimport a", "a"),
    ],
)
def test_imports(name, text, modules):
    assert [each.top for each in imports_in(name, text)] == modules.split()


@pytest.mark.parametrize(
    ("text", "typed"),
    [
        ("uv pip install -U 'a>=1,<2' b[x]  # why", "a>=1,<2 b[x]"),
        ("Run pip3 install a to go on.", "a"),
        ("(python -m pip install a) && npm i -g @b/c@2", "a npm:@b/c@2"),
        ("pip install -r requirements.txt; pip install -e .; pip install <package>", ""),
        ("pip install git+https://example.com/a.git", ""),
        ("pip install a --extra-index-url=https://example.com", ""),
    ],
)
def test_install_lines(text, typed):
    assert [each.requirement for line in install_lines(text) for each in line.packages] == typed.split()


def test_a_script_that_needs_a_newer_python_is_noticed(tmp_path):
    script = write_files(tmp_path, {"go.py": "later syntax"}) / "go.py"
    failure = f'  File "{script}", line 1\n    later syntax\n          ^\nSyntaxError: invalid syntax'
    assert newer_python_for(failure, str(tmp_path)).requirement == f"python>=3.{sys.version_info.minor + 1}"
    assert newer_python_for(failure, "/another/skill") is None


def test_a_well_known_package_is_no_guess():
    assert PackageNames(()).knows(Dependency("python", "lifelines"))
    assert not PackageNames(()).knows(Dependency("python", "control-sockets"))
