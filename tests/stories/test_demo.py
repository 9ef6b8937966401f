"""End-to-end tests of `rensou serve --demo`."""

import os
import signal
import subprocess

import psutil

from rensou_services.runtime.demo import generate_demo_events
from tests.servers.serve import Serve


def test_demo_pages_use_example_domains_and_have_text():
    events = list(generate_demo_events())
    assert events
    for event in events:
        assert event["url"].split("/")[2].endswith(".example")
        assert event["title"] and event["text"]


def test_printed_commands_work_and_state_survives_restart():
    with Serve("--demo") as server:
        server.wait_for("Ctrl-C")
        output = server.output.read_text()
        assert "simulated" in output and " 1. " in output
        commands = [line for line in output.splitlines() if " recommend mika" in line]
        # Simulate another terminal, with `rensou` not on PATH and no `RENSOU_*` variables.
        minimal_environment = {"XDG_STATE_HOME": server.env["XDG_STATE_HOME"], "PATH": os.defpath}
        results = [
            subprocess.check_output(command, shell=True, env=minimal_environment, text=True)
            for command in commands
        ]
        assert len(results) == 3 and all(" 3. " in result for result in results)
        assert "yuzu[料理] − yuzu[麺]" in results[2]
        (top_item, *_) = server.client.recommend("tern", "web", method="composed").items
        assert "oriole[css] + oriole[javascript]" in top_item.reasons[0]

        removed, retagged, *_ = (
            bookmark["url"] for bookmark in server.get_items("/v1/bookmarks", user="mika")
        )
        server.send_valid_events(
            {"type": "unbookmark", "user": "mika", "url": removed},
            {"type": "bookmark", "user": "mika", "url": retagged, "tags": ["mine"]},
            {"type": "forget", "user": "kumo"},
        )
        initial_export, child_processes = b"".join(server.client.export()), server.list_processes()
        os.killpg(server.process.pid, signal.SIGINT)
        assert server.process.wait(60) == 0
        assert psutil.wait_procs(child_processes, timeout=5)[1] == []
        assert server.output.read_text() == output

        server.start()
        server.wait_for("Ctrl-C")
        assert b"".join(server.client.export()) == initial_export
