"""Read a `setup.cfg`, and what can be told of a `setup.py` without running it."""

import configparser
import posixpath
import re
from functools import partial

from orkas_pkg.ecosystems.layout import Layout
from orkas_pkg.ecosystems.pyproject import PythonProject, listed_in_files

_ENTRY_POINTS, _EXTRAS = "options.entry_points", "options.extras_require"
_DATA_FILE = re.compile(r"""["']([\w./-]+\.(?:in|lock|pip|txt))["']""")


def read_setup_cfg(layout: Layout, file: str) -> PythonProject:
    config = configparser.ConfigParser(interpolation=None, strict=False)
    try:
        config.read_string(layout.text(file), file)
    except configparser.Error as error:
        raise ValueError(" ".join(str(error).split())) from error

    def lines(section: str, key: str) -> list[str]:
        get = partial(config.get, section, fallback="")
        value = get(key) or get(key.replace("_", "-"))
        return [line for each in value.splitlines() if (line := each.partition(" #")[0].strip())]

    entries = [*lines(_ENTRY_POINTS, "console_scripts"), *lines(_ENTRY_POINTS, "gui_scripts")]
    needed = lines("options", "install_requires")
    if needed and needed[0].startswith("file:"):
        needed = list(listed_in_files(layout, " ".join(needed).removeprefix("file:").split(",")))
    setup_requires = lines("options", "setup_requires")
    return PythonProject(
        file,
        description=" ".join(lines("metadata", "description")),
        commands=(
            *(entry.partition("=")[0].strip() for entry in entries),
            *map(posixpath.basename, lines("options", "scripts")),
        ),
        requirements=tuple(needed),
        python="".join(lines("options", "python_requires")),
        builder=("setuptools", *setup_requires) if setup_requires else (),
        extras={name: tuple(lines(_EXTRAS, name)) for name in dict(config).get(_EXTRAS, ())},
    )


def read_setup_py(layout: Layout, file: str) -> PythonProject:
    """Check that the file is about packaging, since skills' repos also give this name to other scripts."""
    source = layout.read(file).decode(errors="replace")
    if "setup(" not in source or not ("setuptools" in source or "distutils" in source):
        return PythonProject(file)
    named = sorted({*map(posixpath.basename, _DATA_FILE.findall(source))} - {"LICENSE.txt", "README.txt"})
    read = layout.all_named("|".join(map(re.escape, named))) if named else []
    return PythonProject(file, is_dynamic=True, settings=(layout.digest(read),))
