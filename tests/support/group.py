"""Members, and what a commander's model says to put them to work."""

import re

from orkas_host.groupchat.members import Member
from orkas_host.operations import member_changes
from support.providers import Say
from support.scripted import use


def make(machine, *names, lists=None, **fields):
    for name in names:
        member_changes.create(machine.folders, Member(name, f"You are the {name}.", **fields), **lists or {})


def dispatch(agent, task="Do it.", **options):
    return use("dispatch_to", agent=agent, task=task, **options)


def work(task="Do it.", **options):
    return use("run_worker", task=task, **options)


def hand_off(agent, **options):
    return use("hand_off_to", agent=agent, **options)


def by_role(provider, **scripts):
    """Has a provider on loopback follow a script for each agent: `commander`, `worker` or a member."""

    def step(body):
        role = re.search(r"You are (?:a )?(\w+), in the group chat", str(body))
        steps = scripts.get(role[1] if role else "commander")
        return steps.pop(0) if steps else Say("Done.")

    provider.otherwise = step
    return scripts
