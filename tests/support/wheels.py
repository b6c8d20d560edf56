"""Writes wheels. Copied into a test's repo, it is also that project's build backend, which needs nothing."""

import subprocess
import tomllib
import zipfile
from pathlib import Path


def write_wheel(folder, name, version, files, requires=(), scripts=(), python=""):
    stem = f"{name.replace('-', '_')}-{version}"
    headers = [f"Name: {name}", f"Version: {version}", *(f"Requires-Dist: {each}" for each in requires)]
    headers += [f"Requires-Python: {python}"] if python else []
    info = {
        "METADATA": "\n".join(["Metadata-Version: 2.1", *headers, ""]),
        "WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    }
    if scripts:
        info["entry_points.txt"] = "\n".join(["[console_scripts]", *map(" = ".join, scripts)])
    files = {f"{stem}.dist-info/{file}": text for file, text in info.items()} | files
    record = f"{stem}.dist-info/RECORD"
    with zipfile.ZipFile(Path(folder, wheel := f"{stem}-py3-none-any.whl"), "w") as archive:
        for path, content in {**files, record: "".join(f"{path},,\n" for path in (*files, record))}.items():
            archive.writestr(path, content)
    return wheel


def build_wheel(wheel_directory, config_settings=None, metadata_directory=None):
    if Path("on-build.sh").exists():
        subprocess.run(["sh", "on-build.sh"], check=True)
    project = tomllib.loads(Path("pyproject.toml").read_text())["project"]
    return write_wheel(
        wheel_directory,
        project["name"],
        project["version"],
        {path.name: path.read_bytes() for path in Path("src").iterdir()},
        project.get("dependencies", ()),
        project.get("scripts", {}).items(),
    )
