"""The main job, in a throwaway home: install a repo, then find and run one of its skills over MCP.

It uses the commands that are installed beside the Python that runs it.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import anyio
from dulwich import porcelain
from mcp import Client, StdioServerParameters

COMMANDS = Path(sys.executable).parent
SAMPLE = Path(__file__).parent.parent / "fixtures" / "sample-repo"


def make_repo(folder: Path) -> None:
    shutil.copytree(SAMPLE, folder)
    with porcelain.init(folder) as repo:
        porcelain.add(repo)
        author = b"demo <demo@localhost>"
        porcelain.commit(repo, b"Add skills", author=author, committer=author)


async def call(client: Client, tool: str, **arguments: object) -> str:
    print(f"\n> {tool} {json.dumps(arguments)}")
    result = await client.call_tool(tool, arguments)
    print(text := result.content[0].text)
    if result.is_error:
        sys.exit(f"{tool} failed")
    return text


async def be_an_agent(workspace: Path) -> str:
    bridge = StdioServerParameters(
        command="orkas-bridge", args=["--agent", "demo"], env=dict(os.environ), cwd=workspace
    )
    async with Client(bridge) as client:
        found = await call(client, "search_skills", query="how long is my draft")
        best = json.loads(found)["skills"][0]["id"]
        await call(client, "read_skill", skill=best)
        return await call(client, "run_skill", skill=best, script="scripts/count.py", args=["draft.txt"])


def main(home: Path) -> None:
    os.environ.clear()
    os.environ.update(HOME=str(home), ORKAS_HOME=str(home / "orkas"), PATH=f"{COMMANDS}:{os.defpath}")
    make_repo(home / "sample")
    (workspace := home / "project").mkdir()
    (workspace / "draft.txt").write_text("Install once, use everywhere.\n")
    print(f"$ orkas pkg install file://{home}/sample", flush=True)
    subprocess.run(["orkas", "pkg", "install", f"file://{home}/sample"], check=True)
    try:
        output = anyio.run(be_an_agent, workspace)
    finally:
        subprocess.run(["orkas", "service", "stop"], check=True, stdout=subprocess.DEVNULL)
    if "draft.txt: 4 words" not in output:
        sys.exit("The script's output is wrong.")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder))
