"""Tests of the supervisor without any child service."""

import subprocess
import sys

REPEATED_SIGNAL_SCRIPT = """import signal
from rensou.settings import Settings
from rensou_services.runtime.supervisor import Supervisor
with Supervisor(Settings()) as supervisor:
    signal.signal(signal.SIGALRM, signal.getsignal(signal.SIGTERM))
    signal.setitimer(signal.ITIMER_REAL, 0.01, 0.0002)
    while supervisor.restart_exited_children(0):
        pass
    print(any(supervisor.restart_exited_children(0) for _ in range(20_000)))
    signal.setitimer(signal.ITIMER_REAL, 0)
"""


def test_supervisor_handles_stop_signal_at_any_time():
    command = [sys.executable, "-c", REPEATED_SIGNAL_SCRIPT]
    assert subprocess.check_output(command, text=True, timeout=30) == "False\n"
