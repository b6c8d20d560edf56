"""What a launcher becomes if its package has secrets: it starts itself again, with those set."""

import os
import sys
from pathlib import Path

from click import Abort

from orkas_host.base.door import door_of
from orkas_host.base.errors import OrkasError, describe
from orkas_host.base.folders import Folders
from orkas_host.base.text import inert
from orkas_host.packages.registry import SECRETS_VARIABLE, Registry
from orkas_host.packages.secrets import PackageSecrets
from orkas_host.safety.callers import caller
from orkas_host.safety.runs import USER
from orkas_host.safety.spawn import Command, run_with_secrets
from orkas_host.safety.vault.keys import without_passphrases
from orkas_host.safety.vault.store import Vault


def run(folders: Folders, name: str, launcher: str, arguments: list[str]) -> int:
    package = Registry(folders).get(name)
    if not Path(launcher).resolve().is_relative_to(package.folder.resolve()):
        raise OrkasError("not_a_command", f"{launcher} is not a command of {name}.")
    if door_of(folders):
        print(f"{name} gets its secrets only through the tool run_command, and not here.", file=sys.stderr)
    secrets = PackageSecrets(folders, Vault.of_command(folders))
    command = Command(
        [os.path.abspath(launcher), *arguments],
        Path.cwd(),
        without_passphrases(),
        {SECRETS_VARIABLE: name},
        secrets=secrets.of(name, package.record.release.origin.source),
    )
    return run_with_secrets(command, may_use_terminal=caller(folders) == USER)


def main() -> None:
    config, data, state, cache, name, launcher, *arguments = sys.argv[1:]
    try:
        sys.exit(run(Folders(*map(Path, (config, data, state, cache))), name, launcher, arguments))
    except (OrkasError, OSError) as error:
        sys.exit(inert(f"{Path(launcher).name}: cannot get its secrets. {describe(error)}"))
    except (Abort, KeyboardInterrupt):
        sys.exit(130)


if __name__ == "__main__":
    main()
