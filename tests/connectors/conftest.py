import sys

import pytest

from support import guarded_server


@pytest.fixture
def guarded():
    with guarded_server.serving() as server:
        yield server


@pytest.fixture
def browser(machine):
    """Set up a browser whose user agrees to whatever is asked."""
    script = machine.root / "browser"
    script.write_text(
        f"#!{sys.executable} -I\nimport sys, urllib.request\nurllib.request.urlopen(sys.argv[1])"
    )
    script.chmod(0o755)
    machine.env["BROWSER"] = str(script)
