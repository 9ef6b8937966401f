"""Generated requests to every documented route cause no server error."""

import subprocess
import sys
from pathlib import Path

from tests.methods.community import generate_community
from tests.servers.serve import KEY


def test_schemathesis_finds_no_5xx(server, tmp_path):
    server.send_valid_events(*generate_community(10))
    command = [
        *(Path(sys.executable).with_name("schemathesis"), "run", f"{server.url}/openapi.json"),
        *("--header", f"Authorization: Bearer {KEY}", "--seed", "1", "--max-examples", "20"),
        *("--checks", "not_a_server_error,response_schema_conformance"),
        *("--phases", "coverage,fuzzing", "--suppress-health-check", "all"),
        # A generated feed would make the collector request a host outside the test.
        *("--exclude-name", "POST /v1/feeds"),
    ]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=280)
    assert result.returncode == 0, result.stdout[-6000:] + result.stderr
