import asyncio
import os
import subprocess
import sys
import time

import psutil
import pytest

from rensou.process_pool import JobFailedError, ProcessPool
from tests.servers.process import wait_until


@pytest.fixture
def pool():
    return ProcessPool(2, cpu_timeout=1, idle_timeout=1)


def has_exited(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_one_key_cannot_occupy_every_process(pool, tmp_path):
    release = tmp_path / "release"
    command = ["sh", "-c", 'until [ -e "$0" ]; do sleep 0.05; done; echo $PPID', release]

    async def run_jobs():
        blocked = asyncio.gather(*(pool.run("a", subprocess.check_output, command) for _ in "1234"))
        await asyncio.sleep(0)
        other_pid = await pool.run("b", os.getpid)
        release.touch()
        return other_pid, set(map(int, await blocked))

    other_pid, blocked_pids = asyncio.run(run_jobs())
    assert len(blocked_pids) == 2
    assert other_pid != os.getpid()


def test_failed_job_does_not_affect_next_job(pool):
    with pytest.raises(ValueError, match="invalid literal"):
        asyncio.run(pool.run("a", int, "x"))
    with pytest.raises(JobFailedError):
        asyncio.run(pool.run("a", sum, range(10**12)))
    with pytest.raises(JobFailedError):
        asyncio.run(pool.run("a", os._exit, 1))
    assert asyncio.run(pool.run("a", os.nice, 0)) > os.nice(0)


def test_process_killed_while_idle_fails_no_job(pool):
    pid = asyncio.run(pool.run("a", os.getpid))
    psutil.Process(pid).kill()
    assert asyncio.run(pool.run("a", os.getpid)) != pid


def test_job_that_uses_no_cpu_times_out():
    with pytest.raises(JobFailedError):
        asyncio.run(ProcessPool(1, cpu_timeout=0.02, idle_timeout=1).run("a", time.sleep, 600))


def test_idle_process_exits_and_is_restarted(pool):
    pid = asyncio.run(pool.run("a", os.getpid))
    wait_until(lambda: has_exited(pid), "the idle process to exit")
    assert asyncio.run(pool.run("a", os.getpid)) != pid


def test_busy_process_exits_when_parent_is_killed():
    program = (
        "import asyncio, os, time; from rensou.process_pool import POOL\n"
        "print(asyncio.run(POOL.run('', os.getpid)), flush=True)\n"
        "asyncio.run(POOL.run('', exec, 'import os, time; os.write(2, b\"x\"); time.sleep(200)'))"
    )
    pipe = subprocess.PIPE
    with subprocess.Popen([sys.executable, "-c", program], stdout=pipe, stderr=pipe) as parent:
        pid = int(parent.stdout.readline())
        assert parent.stderr.read(1) == b"x"
        parent.kill()
    wait_until(lambda: has_exited(pid), "the orphan to exit")
