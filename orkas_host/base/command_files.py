"""Find the files that a server's command takes from the folder that it runs in."""

import os
from itertools import pairwise

SERVER_SCRIPT_SUFFIXES = (".cjs", ".dll", ".jar", ".js", ".mjs", ".php", ".py", ".rb", ".sh", ".ts")
NPM_RUNNERS = frozenset({"bunx", "npm", "npx", "pnpm", "pnpx"})


def relative_files(command: tuple[str, ...]) -> list[str]:
    """Return the relative files that the command may mean, as `node build/index.js` means one folder's."""
    words = [word for index, word in enumerate(command) if word[:1] not in "/-" and (index or "/" in word)]
    modules = [word.partition(".")[0] for flag, word in pairwise(command) if flag == "-m"]
    runs_npm = bool(command) and os.path.basename(command[0]) in NPM_RUNNERS
    files = [name + suffix for name in modules for suffix in (".py", "/__init__.py", "/__main__.py")]
    if runs_npm:
        for word in words:
            files += [f"node_modules/.bin/{word}", f"node_modules/{word}/package.json"]
    return [*words, *files]
