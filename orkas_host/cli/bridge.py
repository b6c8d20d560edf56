"""`orkas-bridge`. An agent waits for it at every start, so it avoids importing click."""

import argparse
import os
import sys
from contextlib import closing
from functools import partial
from pathlib import Path

from orkas_bridge.bridge_file import join_run
from orkas_bridge.errors import BridgeError
from orkas_bridge.names import FILE_VARIABLE
from orkas_bridge.relay import relay
from orkas_host import __version__
from orkas_host.base.command_forwarding import proxy_address
from orkas_host.base.diagnostics import write_diagnostic
from orkas_host.base.errors import OrkasError, describe_error
from orkas_host.base.folders import Folders
from orkas_host.client.bridge_run import BridgeRun


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="orkas-bridge",
        description="The stdio MCP server that gives an agent your skills. Put it in the agent's MCP config.",
        epilog=f"Under `orkas exec`, {FILE_VARIABLE} decides the run, and these options are ignored.",
    )
    parser.add_argument("--agent", help="a name for the agent, such as claude")
    parser.add_argument("--workspace", help="where scripts run (default: the agent's first root, or here)")
    parser.add_argument("--version", action="version", version=f"orkas-bridge, version {__version__}")
    arguments = parser.parse_args()
    workspace = Path(
        os.path.expanduser(arguments.workspace or ".")
    ).resolve()  # No shell reads an MCP config.
    if os.isatty(0):
        print("This is an MCP server, for an agent to start. Ctrl-C ends it.", file=sys.stderr)
    try:
        if bridge_file := os.environ.get(FILE_VARIABLE):
            relay(partial(join_run, bridge_file))
        elif proxy := proxy_address(Folders.for_user()):  # An agent under `orkas exec` dropped the variable.
            relay(partial(join_run, proxy.bridge_file))
        elif arguments.agent:
            with closing(BridgeRun(Folders.for_user(), arguments.agent, workspace)) as run:
                relay(run.connect, None if arguments.workspace else run.move_to_roots)
        else:
            parser.error("name the agent, as in --agent claude, or start it under `orkas exec`")
    except (BridgeError, OrkasError, OSError) as error:
        write_diagnostic(Folders.for_user(), "client", f"the bridge failed: {describe_error(error)}")
        sys.exit(f"Error: {describe_error(error)}")
    except KeyboardInterrupt:
        sys.exit(130)
