"""Skills, folders and real git repos."""

import os
import subprocess
from dataclasses import dataclass

from dulwich.objects import Blob, Commit, ShaFile, Tree
from dulwich.repo import Repo

FILE, FOLDER, LINK, SUBMODULE = 0o100644, 0o40000, 0o120000, 0o160000
AUTHOR = "test <test@localhost>"

# Starts a child, a child in a session of its own, and an orphan that ignores SIGTERM and has no
# environment. The script then waits, unless told to exit.
FAMILY = """#!/bin/sh
sleep 300 &
python3 -c 'import os, time; os.setsid(); open("session", "w"); time.sleep(300)' &
( env -i sh -c 'trap "" TERM; : > orphan; exec sleep 300' >/dev/null 2>&1 & )
until [ -e orphan ] && [ -e session ]; do :; done
echo started; : > started
[ "$1" = exit ] || wait
"""


@dataclass
class Link:
    target: str


@dataclass
class Executable:
    content: str | bytes


def skill(name, description=None, body="Do the work.", extra=""):
    return f"---\nname: {name}\ndescription: {description or f'The {name} skill'}\n{extra}---\n{body}\n"


def write_files(root, files):
    root.mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        path = root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, Link):
            path.symlink_to(content.target)
            continue
        data = content.content if isinstance(content, Executable) else content
        path.write_bytes(data if isinstance(data, bytes) else data.encode())
        if isinstance(content, Executable):
            path.chmod(0o755)
    return root


def git(repo, *arguments):
    identity = ["-c", "user.name=test", "-c", "user.email=test@localhost"]
    env = {"PATH": os.environ["PATH"], "GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
    argv = ["git", *identity, "-C", repo, *arguments]
    return subprocess.run(argv, env=env, check=True, capture_output=True, text=True).stdout.strip()


def commit(repo, files):
    git(write_files(repo, files), "add", "--all", "--force")
    git(repo, "commit", "--message", "Change")
    return git(repo, "rev-parse", "HEAD")


def replace_all(repo, files):
    git(repo, "rm", "-r", "--quiet", ".")
    return commit(repo, files)


def make_repo(path, files):
    path.mkdir(parents=True, exist_ok=True)
    git(path, "init", "--initial-branch", "main")
    commit(path, files)
    return path


class Forge:
    """Builds trees that git itself would refuse to."""

    def __init__(self, path):
        path.mkdir(parents=True)
        self.path = path
        self._objects = []

    def blob(self, data):
        return self._keep(Blob.from_string(data))

    def tree(self, *entries):
        raw = b"".join(
            b"%o %s\0%s" % (mode, name.encode(), bytes.fromhex(id.decode())) for mode, name, id in entries
        )
        return self._keep(ShaFile.from_raw_string(Tree.type_num, raw))

    def commit(self, *entries):
        head = Commit()
        head.tree = self.tree((FILE, "SKILL.md", self.blob(skill("forged").encode())), *entries)
        head.author = head.committer = AUTHOR.encode()
        head.author_time = head.commit_time = head.author_timezone = head.commit_timezone = 0
        head.message = b"Forged"
        with Repo.init_bare(self.path, default_branch=b"main") as repo:
            for each in (*self._objects, head):
                repo.object_store.add_object(each)
            repo.refs[b"refs/heads/main"] = head.id
        return self.path

    def _keep(self, object):
        self._objects.append(object)
        return object.id
