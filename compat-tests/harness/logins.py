"""A further listener on each member of a server, which asks for a SCRAM login."""

import subprocess
import uuid
from dataclasses import dataclass
from pathlib import Path

from confluent_kafka.admin import (  # type: ignore[attr-defined]
    ScramCredentialInfo,
    ScramMechanism,
    UserScramCredentialUpsertion,
)

from harness.clusters import Service
from harness.net import LOOPBACK, Address, free_address
from harness.servers import Server, Settings, Sluicegate
from harness.topics import Topic, admin
from harness.waiting import PATIENCE

MECHANISMS = {
    "SCRAM-SHA-256": ScramMechanism.SCRAM_SHA_256,
    "SCRAM-SHA-512": ScramMechanism.SCRAM_SHA_512,
}
USER = "alice"
PASSWORD = "open, sesame=1"


@dataclass(frozen=True)
class Login:
    """A driver's way in over SASL_SSL."""

    ca: str
    mechanism: str
    user: str = USER
    password: str = PASSWORD


class Authority:
    """A new certificate authority, and a certificate from it for the loopback address."""

    def __init__(self, directory: Path) -> None:
        self.ca = directory / "ca.pem"
        self.cert = directory / "server.pem"
        self.key = directory / "server.key"
        ca_key = directory / "ca.key"
        _issue(self.ca, ca_key, f"/CN={directory.name}", "-addext", "keyUsage=keyCertSign")
        _issue(
            *(self.cert, self.key, "/CN=server", "-CA", self.ca, "-CAkey", ca_key),
            *("-addext", "basicConstraints=CA:false", "-addext", f"subjectAltName=IP:{LOOPBACK}"),
        )


def _issue(cert: Path, key: Path, subject: str, *options: str | Path) -> None:
    request = "openssl req -x509 -noenc -newkey ec -pkeyopt ec_paramgen_curve:P-256"
    files = ["-out", str(cert), "-keyout", str(key)]
    command = [*request.split(), *files, "-subj", subject, *map(str, options)]
    subprocess.run(command, capture_output=True, check=True, timeout=PATIENCE)


def add_listeners(server: Service, authority: Authority | None) -> str:
    """To a server that has yet to start, with TLS if there is an authority. Gives the bootstrap."""
    addresses = {member: free_address() for member in server.members.values()}
    for member, address in addresses.items():
        settings = _ours if isinstance(member, Sluicegate) else _theirs
        member.settings |= settings(member, address, authority)
    return ",".join(map(str, addresses.values()))


def _ours(member: Server, address: Address, authority: Authority | None) -> Settings:
    guarded: dict[str, object] = {"name": "guarded", "bind": str(address), "sasl": list(MECHANISMS)}
    if authority:
        guarded["tls"] = {"cert": str(authority.cert), "key": str(authority.key)}
    return {"listener": [{"bind": str(member.address)}, guarded]}


def _theirs(member: Server, address: Address, authority: Authority | None) -> Settings:
    advertised = f"PLAINTEXT://{member.address},GUARDED://{address}"
    protocol = "SASL_SSL" if authority else "SASL_PLAINTEXT"
    protocols = f"PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,GUARDED:{protocol}"
    module = "org.apache.kafka.common.security.scram.ScramLoginModule required;"
    settings: dict[str, object] = {
        "listeners": f"{advertised},CONTROLLER://{member.peer}",
        "advertised.listeners": advertised,
        "listener.security.protocol.map": protocols,
        "sasl.enabled.mechanisms": ",".join(MECHANISMS),
        **{f"listener.name.guarded.{it.lower()}.sasl.jaas.config": module for it in MECHANISMS},
    }
    if authority:
        store = member.directory / "keystore.pem"
        store.write_text(authority.key.read_text() + authority.cert.read_text())
        settings |= {"ssl.keystore.type": "PEM", "ssl.keystore.location": store}
    return settings


def add_user(server: Service, user: str = USER) -> None:
    """Through Kafka's admin request, which takes one mechanism for a user at a time."""
    with admin(server) as client:
        for mechanism in MECHANISMS.values():
            hashing = ScramCredentialInfo(mechanism, iterations=4096)
            change = UserScramCredentialUpsertion(user, hashing, PASSWORD.encode())
            client.alter_user_scram_credentials([change])[user].result(PATIENCE)
    # Members hear of changes in order, so one that knows this topic knows the user.
    Topic(server, f"after-the-user-{uuid.uuid4()}").create()
