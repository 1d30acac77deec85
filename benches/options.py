"""The flags that every benchmark takes."""

import argparse
import subprocess
from pathlib import Path

from harness import built


def new_parser(command: str, description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog=f"benches/run {command}".strip(), description=description)
    add = parser.add_argument
    add("--binary", type=Path, help="a Sluicegate to use instead of building the release binary")
    add("--dir", type=Path, default=built.ROOT / "target", help="for data (default: target/)")
    return parser


def binary(options: argparse.Namespace) -> Path:
    """Builds the release binary, unless another is named."""
    if options.binary:
        return Path(options.binary).resolve()
    subprocess.run(["cargo", "build", "--release", "--locked"], cwd=built.ROOT, check=True)
    return built.RELEASE_BINARY
