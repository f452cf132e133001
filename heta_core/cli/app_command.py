"""The `heta app` command, which starts the Streamlit server."""

import os
import socket
import subprocess
import sys
from pathlib import Path
from typing import Annotated

import typer

from heta_core.store.directories import SHARED_ENV_VAR


def build_server_options(port: int | None, host: str | None, shared: bool) -> list[str]:
    """Build the command-line options of the Streamlit server.

    Args:
        port: The port. `None` uses Streamlit's default.
        host: The bind address. `None` uses the configured loopback address.
        shared: Whether the server has several users. Implied by `host`.

    Returns:
        Arguments of the form `--name=value`.
    """
    options: dict[str, object] = {"server.port": port, "server.address": host}
    if host or shared:
        # Any host name may resolve to this server. Other sites do not receive the user's cookie.
        options["server.allowedHosts"] = "*"
    if host in ("0.0.0.0", "::"):
        # Otherwise Streamlit asks a web service for this machine's address.
        options["browser.serverAddress"] = socket.gethostname()
    return [f"--{name}={value}" for name, value in options.items() if value]


def launch_app(
    port: Annotated[
        int | None, typer.Option(ge=1, le=65535, help="Default: 8501, or the next free one.")
    ] = None,
    host: Annotated[
        str | None,
        typer.Option(metavar="ADDRESS", help="Bind address, such as 0.0.0.0. Sets --shared."),
    ] = None,
    shared: Annotated[
        bool,
        typer.Option("--shared", help="Isolate each browser's uploads and saved runs."),
    ] = False,
) -> None:
    """Open the workbench in a browser. Without --host, it listens on loopback only."""
    root = Path(__file__).parents[2]
    packaged_script = root / "heta_ui" / "site" / "app.py"
    script = packaged_script if packaged_script.exists() else root / "app.py"
    command = [sys.executable, "-P", "-m", "streamlit", "run", str(script)]
    command += build_server_options(port, host, shared)
    if host or shared:
        os.environ[SHARED_ENV_VAR] = "1"
    if os.name == "posix":
        # Replace this process with the server, so that signals sent to `heta` reach it.
        os.execv(sys.executable, command)
    raise typer.Exit(subprocess.call(command))
