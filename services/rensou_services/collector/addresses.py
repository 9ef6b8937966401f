"""The rules for which IP addresses the collector may connect to. This module does no I/O."""

from contextlib import suppress
from dataclasses import dataclass
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_address, ip_network
from urllib.parse import urlsplit

import ada_url

from rensou.errors import InvalidError

IpAddress = IPv4Address | IPv6Address

# IPv6 prefixes whose last 32 bits are the destination IPv4 address: IPv4-mapped and NAT64.
_IPV4_EMBEDDING_PREFIXES = (IPv6Network("::ffff:0:0/96"), IPv6Network("64:ff9b::/96"))
_GLOBAL_UNICAST = IPv6Network("2000::/3")
# Some releases of Python classify parts of these networks as global.
_SPECIAL_PURPOSE_NETWORKS = (
    IPv4Network("192.0.0.0/24"),
    IPv6Network("2001::/23"),
    IPv6Network("2002::/16"),
)


def is_public(address: IpAddress) -> bool:
    if any(address in prefix for prefix in _IPV4_EMBEDDING_PREFIXES):
        address = IPv4Address(address.packed[-4:])
    if address.version == 6 and address not in _GLOBAL_UNICAST:
        return False
    is_special_purpose = any(address in network for network in _SPECIAL_PURPOSE_NETWORKS)
    return address.is_global and not address.is_multicast and not is_special_purpose


def parse_host(url: str) -> str:
    """Return the host of `url` as a browser parses it: `0x7f.1` is `127.0.0.1`; names are ASCII."""
    return urlsplit(ada_url.normalize_url(url)).hostname or ""


@dataclass(frozen=True)
class AddressRules:
    """Allows public addresses, and the hosts and networks in the operator's allowlist."""

    hosts: frozenset[str] = frozenset()
    networks: tuple[IPv4Network | IPv6Network, ...] = ()

    @classmethod
    def parse(cls, allowlist: str) -> AddressRules:
        hosts, networks = set(), []
        for entry in allowlist.replace(",", " ").split():
            try:
                if set(entry) & set("/:@*?#") or not entry.strip("0123456789."):
                    networks.append(ip_network(entry))
                else:
                    hosts.add(parse_host(f"http://{entry}"))
            except ValueError:
                raise InvalidError(
                    f"allow_addresses: {entry[:80]!r} is not a host name, an address or a "
                    "network such as 10.1.0.0/16"
                ) from None
        return cls(frozenset(hosts), tuple(networks))

    def is_allowed(self, host: str, address: IpAddress) -> bool:
        """Return whether the collector may connect to `host` at its resolved `address`."""
        is_allowlisted = host in self.hosts or any(address in network for network in self.networks)
        return is_allowlisted or is_public(address)

    def with_host(self, host: str) -> AddressRules:
        return AddressRules(self.hosts | {host}, self.networks)

    def with_feed_host(self, url: str) -> AddressRules:
        """Return rules that also allow the host of `url` if it is an IP address or `localhost`.

        A domain name is not added, since its owner can resolve it to any address. Nor is a
        link-local address, where cloud metadata services expose credentials.
        """
        host = parse_host(url)
        with suppress(ValueError):
            address = ip_address("127.0.0.1" if host == "localhost" else host)
            if address.is_loopback or (address.version == 4 and not address.is_link_local):
                return self.with_host(host)
        return self
