"""The program that a package's launcher runs if an agent may have started it, or if it has secrets."""

import os
import sys
from pathlib import Path

from click import Abort

from orkas_host.base.command_forwarding import exit_if_forwarded
from orkas_host.base.errors import OrkasError, describe_error
from orkas_host.base.folders import Folders
from orkas_host.base.text import escape_controls
from orkas_host.packages.registry import SECRETS_VARIABLE, Registry
from orkas_host.packages.secrets import PackageSecrets
from orkas_host.safety.permissions.callers import caller
from orkas_host.safety.permissions.runs import USER
from orkas_host.safety.process.spawn import Command, run_with_secrets
from orkas_host.safety.vault.keys import environment_without_passphrases
from orkas_host.safety.vault.store import Vault


def run(folders: Folders, name: str, launcher: str, arguments: list[str]) -> int:
    package = Registry(folders).get(name)
    if not Path(launcher).resolve().is_relative_to(package.folder.resolve()):
        raise OrkasError("not_a_command", f"{launcher} is not a command of {name}.")
    if caller(folders) != USER:
        words = [Path(launcher).resolve().name, *arguments]
        exit_if_forwarded(["confined", "--", name, *words])
        from orkas_host.operations.scripts import run_package_command  # Slow to import.

        return run_package_command(folders, name, words, is_any_program=False)
    source = package.record.release.origin.source
    given = PackageSecrets(folders, Vault.for_command(folders)).for_package(name, source)
    secrets = {secret.name: secret.value for secret in given}
    argv, variables = [os.path.abspath(launcher), *arguments], {SECRETS_VARIABLE: name}
    return run_with_secrets(
        Command(argv, Path.cwd(), environment_without_passphrases(), variables, secrets=secrets)
    )


def main() -> None:
    config, data, state, cache, name, launcher, *arguments = sys.argv[1:]
    try:
        sys.exit(run(Folders(*map(Path, (config, data, state, cache))), name, launcher, arguments))
    except (OrkasError, OSError) as error:
        sys.exit(escape_controls(f"{Path(launcher).name}: cannot start. {describe_error(error)}"))
    except (Abort, KeyboardInterrupt):
        sys.exit(130)


if __name__ == "__main__":
    main()
