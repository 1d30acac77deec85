"""Matrices of tests, of which only the usual cases run without --thorough."""

from collections.abc import Container, Iterable

import pytest

from harness.clients import Client


def case(*values: object, id: str | None = None, usual: bool = False) -> object:
    return pytest.param(*values, id=id, marks=() if usual else pytest.mark.thorough)


def over(clients: Iterable[Client], usual: Container[Client]) -> pytest.MarkDecorator:
    """Narrows the `client` fixture to `clients`."""
    cases = [case(client, usual=client in usual) for client in clients]
    return pytest.mark.parametrize("client", cases, ids=str, indirect=True)
