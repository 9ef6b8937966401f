"""Runs a program until standard input closes, which happens on any exit of the parent process."""

import os
import signal
import subprocess
import sys
import threading

_TERMINATE_TIMEOUT_SECONDS = 15


def main() -> None:
    """Exit with 0, with 1 if the program failed, or with 128 plus the signal that killed it."""
    # Only the parent may stop the program, which must outlive the services that use it.
    for signal_number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(signal_number, lambda *_: None)
    program = subprocess.Popen(sys.argv[1:], stdin=subprocess.DEVNULL, close_fds=False)

    def terminate_on_parent_exit() -> None:
        os.read(0, 1)
        program.terminate()
        try:
            program.wait(_TERMINATE_TIMEOUT_SECONDS)
        except subprocess.TimeoutExpired:
            program.kill()

    threading.Thread(target=terminate_on_parent_exit, daemon=True).start()
    status = program.wait()
    sys.exit(128 - status if status < 0 else min(status, 1))


if __name__ == "__main__":
    main()
