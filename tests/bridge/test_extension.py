import pytest
from mcp import MCPError
from mcp.extensions.skills.client import SkillsClientExtension

from support.machine import call
from support.repos import Link, skill

pytestmark = pytest.mark.anyio

CLEAN = skill("clean", extra="license: MIT\n").replace("\n", "\r\n")


@pytest.mark.parametrize("mode", ["legacy", "auto"])
async def test_the_sdks_client_lists_and_verifies_every_skill(machine, mode):
    machine.add_custom(
        {
            "clean/SKILL.md": CLEAN,
            "clean/assets/logo #1.png": b"\x89PNG\0",
            "clean/notes 周.md": "notes",
            "clean/back\\slash.md": "",
            "clean/leak": Link("/etc/passwd"),
            "sloppy/skill.md": skill("Sloppy One", "Use when: ticket #12", "The steps."),
            "long/SKILL.md": skill("long", "x" * 1068),
            "周报/SKILL.md": skill("周报", "生成周报"),
            "private/SKILL.md": skill("private", extra="disable-model-invocation: true\n"),
        }
    )
    machine.install("kit", {f"{chat}/access/SKILL.md": skill("access", chat) for chat in ("irc", "sms")})

    async with machine.bridge(mode=mode, extensions=[SkillsClientExtension()]) as agent:
        skills = agent.extension(SkillsClientExtension)
        listed = {entry.uri: entry for entry in (await skills.list_skills()).skills}
        files = {
            resource.uri: (await skills.read_file(entry, resource.uri)).content
            for entry in listed.values()
            for resource in entry.resources
        }
        assert (await skills.get_skill("skill://kit/sms/access/SKILL.md")).skill.description == "sms"
        assert {resource.uri for resource in (await agent.list_resources()).resources} == set(listed)
        for uri in (
            "skill://private/SKILL.md",
            "skill://clean/leak",
            "skill://clean/../private/SKILL.md",
            "x://y",
        ):
            for request in (agent.read_resource, skills.get_skill):
                with pytest.raises(MCPError, match="Unknown skill"):
                    await request(uri)

    assert len(listed) == 8
    assert "生成周报" in [entry.description for entry in listed.values()]
    assert files["skill://clean/SKILL.md"] == CLEAN.encode()
    assert files["skill://clean/assets/logo%20%231.png"] == b"\x89PNG\0"
    assert listed["skill://sloppy-one/SKILL.md"].description == "Use when: ticket #12"
    assert files["skill://sloppy-one/SKILL.md"].endswith(b"The steps.\n")


async def test_the_listing_pages_and_leaves_out_what_is_over_the_limits(machine):
    machine.add_custom({f"s{n}/SKILL.md": skill(f"s{n}") for n in range(210)})
    machine.add_custom({f"s0/file{n}": "" for n in range(512)} | {"s1/huge": bytes(17 << 20)})
    async with machine.bridge(extensions=[SkillsClientExtension()]) as agent:
        names = {entry.name for entry in (await agent.extension(SkillsClientExtension).list_skills()).skills}
    assert {f"s{n}" for n in range(210)} - names == {"s0", "s1"}


async def test_damaged_state_is_explained(machine):
    machine.add_custom({"a/SKILL.md": skill("a")})
    machine.folders.disabled_skills.write_text("{")
    async with machine.bridge(extensions=[SkillsClientExtension()]) as agent:
        assert "is damaged" in agent.instructions
        assert "is damaged" in await call(agent, "search_skills", fails=True)
        with pytest.raises(MCPError, match="is damaged"):
            await agent.extension(SkillsClientExtension).list_skills()
