"""A network namespace for each host, on one bridge, and cuts between them.

The caller is already in a network and a mount namespace of its own, which become the hub.
"""

import json
import subprocess
from collections.abc import Iterable

from chaos.workload import HOSTS, HUB, ip


def run(*command: str, stdin: str = "") -> str:
    done = subprocess.run(command, input=stdin, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"{' '.join(command)}: {done.stderr.strip()}")
    return done.stdout


def on(host: str, *command: str) -> list[str]:
    """`ip` becomes the command, so a signal to the process reaches it."""
    return [*command] if host == HUB else ["ip", "netns", "exec", host, *command]


def build() -> None:
    if [it["ifname"] for it in json.loads(run("ip", "-json", "address")) if it["addr_info"]]:
        raise RuntimeError("this network namespace is in use; start the run with scripts/chaos")
    # `ip netns` keeps its names there.
    run("mount", "-t", "tmpfs", "chaos", "/run")
    hub = ["link set lo up", "link add name hub type bridge", "link set hub up"]
    hub.append(f"address add {ip(HUB)}/24 dev hub")
    for host in HOSTS:
        hub.append(f"netns add {host}")
        hub.append(f"link add name {host} type veth peer name eth0 netns {host}")
        hub.append(f"link set dev {host} master hub up")
    run("ip", "-batch", "-", stdin="\n".join(hub))
    for host in HOSTS:
        own = f"link set lo up\naddress add {ip(host)}/24 dev eth0\nlink set eth0 up"
        run("ip", "-netns", host, "-batch", "-", stdin=own)


def block(name: str, senders: Iterable[str], receiver: str) -> None:
    """Drops packets as they arrive, so that their sender gets no error."""
    match = f"ip saddr {{ {', '.join(map(ip, senders))} }}"
    # Counted first and apart, as another cut may drop the same packets.
    table = f"""table ip {name} {{
        counter dropped {{}}
        chain tally {{ type filter hook input priority -1; {match} counter name dropped; }}
        chain bar {{ type filter hook input priority 0; {match} drop; }}
    }}"""
    run(*on(receiver, "nft", "--file", "-"), stdin=table)


def unblock(name: str, receiver: str) -> None:
    run(*on(receiver, "nft", "delete", "table", "ip", name))


def dropped(name: str, receiver: str) -> int:
    """How many packets a block has dropped so far."""
    listed = run(*on(receiver, "nft", "--json", "list", "counter", "ip", name, "dropped"))
    return int(json.loads(listed)["nftables"][-1]["counter"]["packets"])
