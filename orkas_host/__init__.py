"""Install a skill once, and every agent on the machine can use it."""

import sys

if sys.platform == "win32":
    sys.exit(
        "orkas-host cannot confine scripts on Windows itself. Run `wsl --install`, and then install "
        "orkas-host and your agents inside WSL 2: https://learn.microsoft.com/windows/wsl/install"
    )

__version__ = "0.1.0"
