"""Ignore files mean what they mean to git."""

import random

import pytest

from orkas_host.safety.sandbox.paths import Access, PathRules
from orkas_host.tools.files.walking import files_in
from support.repos import git, write_files

NAMES = ("a", "b.log", "a b", "build", "x[1]", "#a", "!b", "é.txt")
PIECES = (
    "a",
    "b",
    "*",
    "?",
    "*.log",
    "a b",
    "build",
    "**",
    "[ab]",
    "x\\[1]",
    "\\#a",
    "\\!b",
    "é*",
    "b*d",
    "[[:alpha:]]",
)


@pytest.mark.cheap
@pytest.mark.parametrize("seed", range(3))
def test_a_search_lists_the_files_that_git_lists(machine, seed):
    chance, root = random.Random(seed), machine.workspace
    git(root, "init", "-q")
    write_files(root, {f"{folder}/{name}/{file}": "" for folder in NAMES for name in "ab" for file in NAMES})
    for _ in range(150):
        paths = ("/".join(chance.choices(PIECES, k=chance.randint(1, 2))) for _ in range(4))
        text = "\n".join(
            chance.choice(("", "", "/", "!", "!")) + path + chance.choice(("", "", " ", "/"))
            for path in paths
        )
        write_files(root, {".gitignore": text})
        found = files_in(str(root), PathRules({str(root): Access.READ}), str(machine.home))
        by_git = machine.run("git", "ls-files", "-zo", "--exclude-standard").stdout.split("\0")[:-1]
        assert sorted(each.removeprefix(f"{root}/") for each in found) == sorted(by_git), text
