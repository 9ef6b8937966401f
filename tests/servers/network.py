"""Test hosts in network namespaces, connected by a bridge that has no external route."""

import itertools
import subprocess
from contextlib import ExitStack, contextmanager

from tests.servers.process import Host

ISOLATE = ("unshare", "--user", "--map-root-user", "--net")
"""The command prefix under which a process can create a `Network` without privileges."""

_SUBNET = "192.0.2"  # Reserved for documentation by RFC 5737.


def _run_ip(host, *commands):
    subprocess.run(
        [*host.prefix, "ip", "-batch", "-"], input="\n".join(commands), text=True, check=True
    )


def _run_nft(host, script):
    subprocess.run([*host.prefix, "nft", "-f", "-"], input=script, text=True, check=True)


class Network:
    """A virtual network whose `hub` host is the calling process's namespace.

    All hosts are destroyed when the calling process exits.
    """

    def __enter__(self):
        if subprocess.check_output(["ip", "route", "show", "table", "all"]):
            raise RuntimeError(f"this namespace has routes: run under `{' '.join(ISOLATE)}`")
        self.hosts = []
        self._table_numbers = itertools.count()
        self._host_numbers, self._cleanup = itertools.count(1), ExitStack()
        _run_ip(Host(), "link set lo up", "link add hub type bridge", "link set hub up")
        self.hub = self.add_hub_address()
        return self

    def __exit__(self, *_):
        self._cleanup.close()

    def add_hub_address(self):
        """Return a host in the hub's namespace that can be partitioned separately from `hub`."""
        host = Host(f"{_SUBNET}.{next(self._host_numbers)}")
        _run_ip(host, f"address add {host.address}/24 dev hub")
        self.hosts.append(host)
        return host

    def add_host(self):
        """Return a host in a new network namespace."""
        host_number = next(self._host_numbers)
        namespace_process = self._cleanup.enter_context(
            subprocess.Popen(
                ["unshare", "--net", "sh", "-c", "echo; exec cat"],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
            )
        )
        assert namespace_process.stdout.readline(), "unshare could not create a network namespace"
        host = Host(
            f"{_SUBNET}.{host_number}", ("nsenter", f"--net=/proc/{namespace_process.pid}/ns/net")
        )
        _run_ip(
            self.hub,
            f"link add veth{host_number} type veth peer name eth0 netns {namespace_process.pid}",
            f"link set veth{host_number} master hub up",
        )
        _run_ip(
            host, "link set lo up", f"address add {host.address}/24 dev eth0", "link set eth0 up"
        )
        self.hosts.append(host)
        return host

    @contextmanager
    def partition_host(self, host, peers):
        """Silently drop every packet between `host`, from `add_host`, and each of `peers`."""
        table = f"ip partition{next(self._table_numbers)}"
        addresses = ", ".join(peer.address for peer in peers)
        chains = "\n".join(
            f"chain {hook} {{ type filter hook {hook} priority 0; "
            f"ip {field} {{ {addresses} }} drop; }}"
            for hook, field in (("input", "saddr"), ("output", "daddr"))
        )
        _run_nft(host, f"table {table} {{\n{chains}\n}}")
        try:
            yield
        finally:
            _run_nft(host, f"delete table {table}")
