"""Arguments that several commands share."""

import click

from orkas_host.base.completion import completing
from orkas_host.packages.registry import Registry

_installed = completing(lambda folders: Registry(folders).names())

package = click.argument("name", shell_complete=_installed)
packages = click.argument("names", nargs=-1, shell_complete=_installed)
