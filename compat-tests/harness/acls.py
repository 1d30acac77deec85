"""A server's ACLs, each as a line such as "allow ann read topic prefixed orders."."""

from typing import Any

from confluent_kafka.admin import AclBinding, AclBindingFilter  # type: ignore[attr-defined]

from harness.clusters import Service
from harness.topics import admin
from harness.waiting import PATIENCE

AUTHORIZING_SLUICEGATE = {"security.authorize": True, "security.super_users": ["ANONYMOUS"]}
AUTHORIZING_KAFKA = {
    "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
    "super.users": "User:ANONYMOUS",
}


def add_acls(server: Service, lines: set[str]) -> None:
    """librdkafka calls the cluster `broker`."""
    with admin(server) as client:
        for answer in client.create_acls([_binding(line) for line in lines]).values():
            answer.result(PATIENCE)


def _binding(line: str) -> AclBinding:
    permission, user, operation, resource, pattern, name = line.split()
    return AclBinding(resource, name, pattern, f"User:{user}", "*", operation, permission)


def acls(server: Service) -> set[str]:
    unset: Any = None
    anything = AclBindingFilter("any", unset, "any", unset, unset, "any", "any")
    with admin(server) as client:
        return {_line(it) for it in client.describe_acls(anything).result(PATIENCE)}


def _line(acl: Any) -> str:
    kinds = acl.permission_type, acl.operation, acl.restype, acl.resource_pattern_type
    permission, operation, resource, pattern = (it.name.lower() for it in kinds)
    user = acl.principal.removeprefix("User:")
    return f"{permission} {user} {operation} {resource} {pattern} {acl.name}"
