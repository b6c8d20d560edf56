"""`orkas sync`."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict

import click

from orkas_host.base.errors import ConsentNeededError, OrkasError
from orkas_host.base.folders import Folders
from orkas_host.base.secret_input import read_secret
from orkas_host.base.terminal import CONTEXT_SETTINGS, Report, prints_report, report_with_error
from orkas_host.base.text import pluralize
from orkas_host.sync.encryption import SyncKey
from orkas_host.sync.manifest import ManifestEntry, SyncManifest
from orkas_host.sync.synchronizer import SyncResult
from orkas_pkg.cli import options
from orkas_pkg.machine_sync import MachineSync, OpenSync

MAX_NAMED = 12


@click.group(context_settings=CONTEXT_SETTINGS)
def sync() -> None:
    """Keep your machines alike, through any git remote, which learns no name and no content.

    \b
    Example: orkas sync init git@example.com:me/orkas-sync.git
    """


@sync.command()
@click.argument("remote")
@options.yes
@prints_report
def init(remote: str, yes: bool) -> Report:
    """Start syncing through the git repo REMOTE, and show the new key once.

    \b
    Example: orkas sync init git@example.com:me/orkas-sync.git
    """
    opened, key = _machine(yes).init(remote)
    report = _report(opened)
    lines = [
        "This is your key. Keep it in a password manager, since it is not shown again:",
        f"  {key.text}",
        f"On each other machine, run: orkas sync join {opened.remote}",
    ]
    return Report({**report.fields, "key": key.text}, [*report.lines, *lines], report.status)


@sync.command()
@click.argument("remote")
@options.yes
@prints_report
def join(remote: str, yes: bool) -> Report:
    """Join the machines that sync through REMOTE. The key is asked for, or read from stdin.

    \b
    Example: orkas sync join git@example.com:me/orkas-sync.git
    """
    (machine := _machine(yes)).join(remote, SyncKey.parse(read_secret("the sync key")))
    with machine.opened() as opened:
        return _synced(opened)


@sync.command()
@click.option("--ask-again", is_flag=True, help="Also offer the changes that you have declined.")
@options.yes
@prints_report
def now(ask_again: bool, yes: bool) -> Report:
    """Send this machine's changes, and take the others'. What runs code or widens rights asks first.

    \b
    Example: orkas sync now
    """
    with _machine(yes).opened() as opened:
        if ask_again:
            opened.synchronizer.state.declined = {}
        return _synced(opened)


@sync.command()
@prints_report
def status() -> Report:
    """Show what is still to send or to take, conflicts and deleted items. This needs no network.

    \b
    Example: orkas sync status
    """
    with _machine().opened() as opened:
        changed, waiting = opened.synchronizer.compare_offline()
    manifest, result = opened.synchronizer.manifest, opened.synchronizer.result
    deleted = [key for key, entry in manifest.items.items() if entry.deleted]
    lists = {"changed": changed, "waiting": waiting, "conflicts": _conflicts_in(manifest), "deleted": deleted}
    lists["unfinished"] = _unfinished_packages(manifest.items)
    lines = [
        f"This machine syncs through {opened.remote}.",
        *(_named("To send", changed) or ["Nothing has changed here."]),
        *_named("Waiting for `orkas sync now`", waiting),
        *map(_how_to_finish, lists["unfinished"]),
        *_conflict_lines(manifest),
        *_named("Deleted, and kept for `orkas sync restore ITEM`", deleted),
        *(f"{key}: {reason}" for key, reason in (result.problems | result.left_out).items()),
    ]
    return Report(
        {"remote": opened.remote, **lists, "problems": result.problems, "left_out": result.left_out}, lines
    )


@sync.command()
@click.argument("item")
@prints_report
def show(item: str) -> Report:
    """Show how the versions that are kept of ITEM differ from the one in use.

    \b
    Example: orkas sync show skill/release-notes
    """
    with _machine().opened() as opened:
        entry = opened.repository.last_fetched().items.get(item, ManifestEntry())
        versions, kind = _kept_versions(item, entry), opened.synchronizer.kinds.get(item.partition("/")[0])
        if kind is None:
            raise OrkasError("newer_format", f"{item} is from a newer orkas-host. Upgrade to read it.")
        current, *others = (
            opened.repository.content_of(each) if each else None for each in (entry.version, *versions)
        )
    differences = [kind.differences(current, other) for other in others]
    lines = [line for each in differences for line in ("From the synced version to a kept one:", *each)]
    return Report({"item": item, "differences": differences}, lines)


@sync.command()
@click.argument("item")
@options.yes
@prints_report
def restore(item: str, yes: bool) -> Report:
    """Bring back the deleted ITEM, or switch to its other version after a conflict, on all machines.

    \b
    Example: orkas sync restore skill/release-notes
    """

    def restored(entry: ManifestEntry) -> ManifestEntry:
        version, *others = _kept_versions(item, entry)
        return ManifestEntry(version, conflicts=(*others, *filter(None, [entry.version])))

    with _machine(yes).opened() as opened:
        opened.synchronizer.change_entry(item, restored)
        return _report(opened)


@sync.command()
@click.argument("item")
@prints_report
def resolve(item: str) -> Report:
    """Keep ITEM as it is now, and drop its other versions.

    \b
    Example: orkas sync resolve skill/release-notes
    """

    def resolved(entry: ManifestEntry) -> ManifestEntry:
        _kept_versions(item, entry)
        if item in (*(result := opened.synchronizer.result).waiting, *result.declined, *result.problems):
            advice = (
                f"Take it with `orkas sync now --ask-again`, or switch back with `orkas sync restore {item}`."
            )
            raise OrkasError(
                "not_applied", f"This machine does not have the synced version of {item}. {advice}"
            )
        return ManifestEntry(entry.version)

    with _machine().opened() as opened:
        opened.synchronizer.change_entry(item, resolved)
        report = _report(opened)
    return Report(report.fields, [f"The other versions of {item} are dropped.", *report.lines], report.status)


@sync.command()
@prints_report
def leave() -> Report:
    """Stop syncing this machine, and forget the key. Its own items and the remote stay as they are.

    \b
    Example: orkas sync leave
    """
    _machine().leave()
    return Report({}, ["This machine no longer syncs."])


def _machine(yes: bool = False) -> MachineSync:
    return MachineSync(options.current_context(yes=yes))


def _kept_versions(item: str, entry: ManifestEntry) -> list[str]:
    if not (versions := [*filter(None, (entry.deleted, *entry.conflicts))]):
        raise OrkasError("unknown_item", f"No other version of {item} is kept. See `orkas sync status`.")
    return versions


def _synced(opened: OpenSync) -> Report:
    try:
        opened.synchronizer.sync()
    except OrkasError as error:
        if not opened.synchronizer.result.received:
            raise
        return _report(opened, error)
    return _report(opened)


def _report(opened: OpenSync, error: OrkasError | None = None) -> Report:
    result, manifest = opened.synchronizer.result, opened.synchronizer.manifest
    deleted = [key for key in (*result.sent, *result.received) if manifest.items[key].deleted]
    lines = [
        *_named("Sent", [key for key in result.sent if key not in deleted]),
        *_named("Received", [key for key in result.received if key not in deleted]),
        *_named("Deleted on all machines, which `orkas sync restore ITEM` undoes", deleted),
        *_named("Declined, until `orkas sync now --ask-again`", result.declined),
        *(f"{key}: {reason}" for key, reason in result.left_out.items()),
        *(line for key, shown in result.waiting.items() for line in (f"{key} waits. {shown[0]}", *shown[1:])),
        *_conflict_lines(manifest),
    ]
    error = error or _incomplete_error(result)
    fields = {"remote": opened.remote, **asdict(result), "conflicts": _conflicts_in(manifest)}
    return report_with_error(Report(fields, lines or ([] if error else ["Everything is in sync."])), error)


def _incomplete_error(result: SyncResult) -> OrkasError | None:
    advice = [*map(_how_to_finish, _unfinished_packages(result.received))]
    advice += ["To agree, run `orkas sync now` in a terminal, or add --yes."] if result.waiting else []
    if problems := [f"Cannot sync {key}: {why}" for key, why in result.problems.items()]:
        return OrkasError("sync_incomplete", "\n".join([*problems, *advice]))
    return ConsentNeededError("\n".join(advice)) if advice else None


def _unfinished_packages(keys: Iterable[str]) -> list[str]:
    from orkas_host.packages.registry import Registry  # Slow to import.

    names = {key.removeprefix("package/") for key in keys if key.startswith("package/")}
    packages = Registry(Folders.for_user()).read_all()[0] if names else []
    return [each.name for each in packages if each.name in names and each.is_waiting]


def _how_to_finish(package: str) -> str:
    return f"The dependencies or servers of {package} wait for your consent. Run: orkas pkg deps {package}"


def _conflicts_in(manifest: SyncManifest) -> list[str]:
    return [key for key, entry in manifest.items.items() if entry.conflicts]


def _conflict_lines(manifest: SyncManifest) -> Iterator[str]:
    if conflicts := _conflicts_in(manifest):
        yield from _named("Changed on two machines, with both versions kept", conflicts)
        yield "`orkas sync show ITEM` compares them, `restore` switches to the other, and `resolve` drops it."


def _named(label: str, keys: Sequence[str]) -> list[str]:
    more = f" and {pluralize(len(keys) - MAX_NAMED, 'other')}" if len(keys) > MAX_NAMED else ""
    return [f"{label}: {', '.join(keys[:MAX_NAMED])}{more}"] if keys else []
