"""List the programs that are a risk by their name, their subcommand or an argument."""

import re
from collections.abc import Iterator

from orkas_host.safety.shell_risk.calls import ProgramCall
from orkas_host.safety.shell_risk.risks import COMPUTED, Kind, Risk

# An entry is a program, then a pattern for each word of its subcommand.
_TABLE: dict[tuple[Kind, str], str] = {
    ("destructive", "destroys data"): """
        blkdiscard, del-cli, dropdb, fdisk, mke2fs, mkfs, mkswap, parted, rimraf, sfdisk, shred, srm, trash,
        trash-put, truncate, wipefs, diskutil erase.*, redis-cli (?i:flushall|flushdb), hg purge|revert|strip,
        svn delete|revert|rm, docker|podman prune|rm|rmi, docker|podman \\w+ prune|rm,
        alembic downgrade, prisma migrate reset, supabase db reset
    """,
    ("destructive", "deletes remote resources"): """
        aws s3 rb|rm, aws .+ (delete|terminate)-.*, az|gcloud|gh|glab .+ delete, az|gcloud .+ .+ delete,
        cdk|pulumi|terraform|tofu destroy, gsutil rb|rm, helm delete|uninstall, kubectl delete|drain,
        npm|pnpm unpublish, rclone delete|deletefile|purge, heroku pg:reset, terraform|tofu state rm,
        gh release delete-asset, gh repo archive
    """,
    ("destructive", "stops other programs"): "halt, killall, pkill, poweroff, reboot, shutdown",
    ("publish", "publishes or deploys"): """
        bun|cargo|changeset|deno|flit|hatch|jsr|lerna|npm|ovsx|pdm|pnpm|poetry|rye|uv|vsce|yarn publish,
        npm deprecate|pu|pub|publ|publi|publis, npm dist-tag add|rm, yarn npm publish, cargo|gem yank,
        cargo|goreleaser release, anaconda|cabal|hf|huggingface-cli|maturin|twine upload, maturin publish,
        buildah|docker|gem|helm|hg|nuget|oras|podman push, docker|podman compose|image|manifest push,
        dotnet nuget push, pod trunk push, dart|flutter pub publish, mix hex.publish, svn ci|commit,
        gh-pages, np, release-it, semantic-release, mkdocs gh-deploy, pulumi up, terraform|tofu apply,
        cdk|firebase|fly|flyctl|netlify|serverless|vercel|wrangler deploy, gcloud .+ deploy,
        wrangler pages deploy, helm install|upgrade, kubectl apply|create|patch|replace|scale,
        gh|glab gist|issue|mr|pr|release|repo close|comment|create|edit|fork|merge|review|sync|upload,
        gh secret|variable set, gh workflow run, yarn workspace .+ publish, wrangler publish,
        wrangler secret put, firebase-tools|netlify-cli|sam|sls deploy, eas submit, railway up,
        supabase db push, docker-compose push, jj git push, ansible-playbook, aws cloudformation deploy,
        aws lambda update-.*, az webapp up, gcloud builds submit, kubectl set, kubectl rollout restart|undo,
        pnpm|yarn deploy, bun|npm|pnpm|yarn run (deploy|publish)(:.*)?
    """,
    ("exfiltration", "can send data to another machine"): """
        ftp, lftp, mail, mailx, mosh, mutt, ngrok, sendmail, sftp, socat, ssh-copy-id, sshpass, telnet, tftp,
        aws s3 cp|mv|sync, gsutil cp|mv|rsync, gcloud storage cp|mv|rsync, openssl s_client,
        rclone copy|copyto|move|rcat|sync, aws s3api put-object, kubectl cp
    """,
    ("privilege", "acts with more rights, or changes who has them"): """
        chpasswd, chroot, doas, groupadd, insmod, iptables, modprobe, nft, nsenter, passwd, pkexec, run0,
        runuser, setcap, setpriv, su, sudo, sudoedit, systemd-run, umount, useradd, userdel, usermod, visudo,
        launchctl bootstrap|load|unload, systemctl disable|enable|mask|poweroff|reboot|restart|start|stop
    """,
    ("sensitive-path", "reads stored credentials"): """
        gh auth token, gpg-connect-agent, secret-tool, security dump-keychain|export|find-.*-password
    """,
}
# These programs are a risk if any argument matches the pattern.
_BY_ARGUMENT: list[tuple[str, str, Kind, str]] = [
    ("find", "-delete", "destructive", "deletes files"),
    ("rsync", "--del.*|--remove-source-files", "destructive", "deletes files"),
    ("tar", "--remove-files", "destructive", "deletes files"),
    ("dd", "of=(?!/dev/null).*", "destructive", "overwrites data"),
    ("aws", "--delete", "destructive", "deletes remote files"),
    ("gh|glab", "(-X|--method=)?DELETE", "destructive", "deletes remote resources"),
    ("prisma", "--accept-data-loss|--force-reset", "destructive", "destroys data"),
    ("django-admin|manage.py|python|python3", "flush", "destructive", "destroys data"),
    ("php|rails|rake", "db:(drop|purge|reset|wipe).*|migrate:(fresh|reset)", "destructive", "destroys data"),
    ("make", "deploy|publish", "publish", "publishes or deploys"),
    ("gradle|gradlew", r"(.*:)?publish(?!\w*Local$)\w*", "publish", "publishes or deploys"),
    ("mvn|mvnw", "deploy|release:perform", "publish", "publishes or deploys"),
    ("docker|podman", "--push", "publish", "publishes or deploys"),
    ("vercel", "--prod", "publish", "publishes or deploys"),
    ("docker|podman", "--privileged", "privilege", "acts with more rights"),
    ("chmod", r"0?[2-7][0-7]{3}|(.*,)?[ugoa]*[+=][rwxXt]*s.*", "privilege", "lends out its owner's rights"),
    ("chown", "(root|0)(:.*)?", "privilege", "gives files to root"),
    ("mount", "[^-].*", "privilege", "mounts a file system"),
    ("crontab", "(?!-l$).*", "sensitive-path", "changes scheduled jobs"),
]
_DATABASES = ("duckdb", "mariadb", "mongosh", "mysql", "psql", "sqlite3")
_DELETING = re.compile(r"(?i)\b(drop\s+(table|database|schema)|delete\s+from|truncate)\s|\.drop(Database)?\(")
_DRY_RUNS = {"--dry-run", "--dry-run=client", "--dry-run=server"}


def _index_by_program() -> dict[str, list[tuple[list[str], Risk]]]:
    found: dict[str, list[tuple[list[str], Risk]]] = {}
    for (kind, reason), entries in _TABLE.items():
        for names, *patterns in map(str.split, entries.split(",")):
            for name in names.split("|"):
                found.setdefault(name, []).append((patterns, Risk(kind, f"{reason} with {name}")))
    return found


_RULES = _index_by_program()


def risks(call: ProgramCall) -> Iterator[Risk]:
    if call.args in (["--help"], ["--version"]):
        return
    name = "mkfs" if call.name.startswith("mkfs.") else call.name
    if name.startswith(("docker", "podman")) and "down" in call.args and call.parse().has("-v --volumes"):
        yield Risk("destructive", f"destroys data with {name}")
    for patterns, risk in _RULES.get(name, []):
        yield from _subcommand_risks(call, patterns, risk) if patterns else [risk]
    for names, pattern, kind, reason in _BY_ARGUMENT:
        if name in names.split("|") and any(re.fullmatch(pattern, arg) for arg in call.args):
            yield Risk(kind, f"{reason} with {name}")


def query_risks(calls: list[ProgramCall]) -> Iterator[Risk]:
    """Find queries that delete data, in an argument, a here-document or what another command pipes in."""
    texts = (word.text for call in calls for word in (*call.words, call.stdin) if word)
    clients = [call.name for call in calls if call.name in _DATABASES]
    if clients and any(map(_DELETING.search, texts)):
        yield Risk("destructive", f"deletes data with {clients[0]}")


def _subcommand_risks(call: ProgramCall, patterns: list[str], risk: Risk) -> Iterator[Risk]:
    if call.wants_help or _DRY_RUNS.intersection(call.args):
        return
    positions = [at for at, word in enumerate(call.words) if at and not word.text.startswith(("-", "+"))]
    for start, position in enumerate(positions):
        texts = [call.words[index].text for index in positions[start : start + len(patterns)]]
        if len(texts) == len(patterns) and all(map(re.fullmatch, patterns, texts)):
            yield risk
        # What follows an option may be its value, and then the subcommand is still to come.
        if not re.fullmatch("-[^=]*", call.words[position - 1].text):
            yield from [] if ProgramCall([call.words[position]]).has_known_name else [COMPUTED]
            return
