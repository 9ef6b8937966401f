"""The kernel cache notices every change, and no request waits for a kernel."""

import os
import shutil
import subprocess
import sys
from pathlib import Path
from typing import get_args

import rensou
from rensou.ranking.methods import MethodName
from tests.methods.community import generate_community
from tests.servers.process import wait_until
from tests.servers.serve import Serve

CALLEE = "from rensou.kernels.jit import jitable\n@jitable\ndef get_value(): return {}\n"
CALLER = """from rensou.kernels.callee import get_value
from rensou.kernels.jit import kernel
@kernel
def call_callee(): return get_value()
print(call_callee(), len(call_callee.stats.cache_hits))
"""


def test_kernel_is_recompiled_when_a_callee_in_another_file_changes(tmp_path):
    package = tmp_path / "rensou"
    shutil.copytree(Path(rensou.__file__).with_name("kernels"), package / "kernels")
    (package / "__init__.py").touch()
    (tmp_path / "caller.py").write_text(CALLER)
    environment = os.environ | {"PYTHONDONTWRITEBYTECODE": "1", "NUMBA_CACHE_DIR": str(tmp_path)}
    outputs = []
    for value in (1, 1, 2):
        (package / "kernels/callee.py").write_text(CALLEE.format(value))
        command = [sys.executable, tmp_path / "caller.py"]
        outputs.append(subprocess.check_output(command, text=True, env=environment).split())
    assert outputs == [["1", "0"], ["1", "1"], ["2", "0"]]


def test_every_kernel_is_loaded_before_the_server_is_ready():
    events, environment = generate_community(), {"NUMBA_DEBUG_CACHE": "1", "PYTHONUNBUFFERED": "1"}
    with Serve("--no-auto-tune", env=environment) as server:
        startup_output, client = server.output.read_text(), server.client
        assert "[cache] data loaded" in startup_output
        client.send(events, wait=True)
        tag, url = client.tags("u7").items[0].tag, events[0]["url"]
        candidates = [{"url": url}, {"url": f"{url}/new", "text": "Words."}]
        for method in get_args(MethodName):
            for query_tag in (tag, None):
                client.recommend("u7", query_tag, method=method, limit=1000)
                client.rank("u7", candidates, query_tag, method)
        for path in ("related", "tags/suggest", "graph", "clusters/neighbors", "bookmarks"):
            server.get_json(f"/v1/{path}", user="u7", tag=tag, url=url)
        wait_until(lambda: server.get_json("/v1/stats")["stored_counters"], "the counters")
        client.send([{"type": "block", "user": "u1"}, {"type": "forget", "user": "u2"}], wait=True)
        client.settle()
        assert server.output.read_text() == startup_output
