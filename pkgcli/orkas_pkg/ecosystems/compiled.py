"""Report a project in a language that orkas-host does not build."""

from orkas_host.packages.records import Omission
from orkas_pkg.ecosystems.layout import Findings, Layout

_LANGUAGES = {"Cargo.toml": ("Rust", "cargo install"), "go.mod": ("Go", "go install")}


def find(layout: Layout, findings: Findings) -> None:
    for name, (language, installer) in _LANGUAGES.items() if not findings.programs else ():
        if file := layout.at_root(name):
            reason = f"{language} is not built by orkas-host; use `{installer}`, or its npm: or pypi: package"
            findings.unusable.append(Omission(file, reason))
