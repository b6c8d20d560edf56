import pytest

from support.scripted import scripted_agent
from support.servers import reachable_by_ssh


@pytest.fixture(params=["local", "remote"])
async def agent_anywhere(request, machine):
    """The remote one reaches the same folders by ssh, so that a test's own files and settings serve both."""
    if request.param == "local":
        async with scripted_agent(machine) as agent:
            yield agent
        return
    with reachable_by_ssh(machine, machine) as address:
        async with scripted_agent(machine) as agent:
            agent.on = address
            yield agent
