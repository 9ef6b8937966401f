"""Base classes of the test servers: a temporary directory, ports, and process control."""

import shutil
import signal
import socket
import subprocess
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

HOST = "127.0.0.1"

_allocated_ports = set()


class Host(NamedTuple):
    """A server's IP address, and the command prefix that enters its network namespace."""

    address: str = HOST
    prefix: tuple[str, ...] = ()


LOOPBACK = Host()


def find_free_port():
    while True:
        with socket.socket() as probe:
            probe.bind((HOST, 0))
            port = probe.getsockname()[1]
        if port not in _allocated_ports:
            _allocated_ports.add(port)
            return port


def wait_until(condition, description, timeout=60, interval=0.02):
    """Poll `condition()` and return its first truthy value, or raise `TimeoutError`."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"timed out after {timeout} s waiting for {description}")
        time.sleep(interval)
    return value


class Server:
    """A server process. As a context manager, it is killed and its directory is deleted on exit.

    Calling `start` again reuses the ports and the data.
    """

    def __init__(self, host=LOOPBACK):
        self.host = host
        self.temp_directory = Path(tempfile.mkdtemp(prefix="rensou-test-"))
        self.data = self.temp_directory / "data"
        self.data.mkdir()
        self.port = find_free_port()
        self.process = None
        self.env = None

    def build_command(self):
        raise NotImplementedError

    def is_ready(self):
        raise NotImplementedError

    def spawn_process(self):
        with (self.temp_directory / "output").open("ab") as output:
            self.process = subprocess.Popen(
                [str(part) for part in (*self.host.prefix, *self.build_command())],
                cwd=self.temp_directory,
                env=self.env,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
            )

    def wait_until_ready(self):
        name = getattr(self, "name", type(self).__name__)
        wait_until(lambda: self.process.poll() is not None or self.is_ready(), name, timeout=240)
        if self.process.poll() is not None:
            raise RuntimeError(f"{name} exited during startup:\n{self.read_output()[-4000:]}")

    def read_output(self):
        return (self.temp_directory / "output").read_text()

    def start(self):
        self.spawn_process()
        self.wait_until_ready()

    def stop(self):
        self.process.terminate()
        self.process.wait(60)

    def kill(self):
        if self.process:
            self.process.kill()
            self.process.wait()

    def restart(self):
        """Kill the process with SIGKILL, then start it again."""
        self.kill()
        self.start()

    def pause(self):
        self.process.send_signal(signal.SIGSTOP)

    def resume(self):
        self.process.send_signal(signal.SIGCONT)

    def close(self):
        if self.process and (self.process.poll() or 0) > 0:
            print(f"{self.process.args[:3]} exited with an error:\n{self.read_output()[-4000:]}")
        self.kill()
        shutil.rmtree(self.temp_directory)

    def __enter__(self):
        try:
            self.start()
        except BaseException:
            self.close()
            raise
        return self

    def __exit__(self, *_):
        self.close()


class Cluster:
    """A group of servers that start together. Use `nodes` to stop or kill a single one."""

    def __init__(self, nodes):
        self.nodes = nodes

    def start(self):
        for node in self.nodes:
            node.spawn_process()
        for node in self.nodes:
            node.wait_until_ready()

    def close(self):
        for node in self.nodes:
            node.close()

    __enter__ = Server.__enter__
    __exit__ = Server.__exit__
