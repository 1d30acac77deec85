"""`scripts/test packages`: each way to build with cargo gives a binary that does the main job.

Each compiles the crate anew, unoptimised, so these are no part of the default run.
"""

import re
import shlex
import shutil
import tarfile

import pytest

from harness import built
from harness.net import free_address, http_get
from harness.packages import Packaged, call, consume, copy_build_stage, produce

BUILD_TIME = 3600


@pytest.fixture(scope="module")
def target(tmp_path_factory):
    """A target directory outside the checkout, with any dependencies that are built already."""
    directory = tmp_path_factory.mktemp("target")
    for part in ("debug/.fingerprint", "debug/build", "debug/deps"):
        if (source := built.ROOT / "target" / part).exists():
            shutil.copytree(source, directory / part, ignore=shutil.ignore_patterns("*sluicegate*"))
    yield directory
    shutil.rmtree(directory)


@pytest.fixture
def install(target, tmp_path):
    def install(*command, cwd=tmp_path):
        root = tmp_path / "installed"
        flags = ["--debug", "--root", root, "--target-dir", target]
        call(*command, *flags, cwd=cwd, variables={"CARGO_INCREMENTAL": "0"}, timeout=BUILD_TIME)
        return root / "bin/sluicegate"

    return install


def assert_does_the_main_job(binary, directory):
    kafka, admin = free_address(), free_address()
    command = [binary, "serve", f"--listen={kafka}", f"--admin={admin}"]
    with Packaged(directory, command, {}, admin) as instance:
        instance.start()
        produce(binary, kafka, "prices", "gold\nsilver\n")
        assert consume(binary, kafka, "prices") == "gold\nsilver\n"

        console = http_get(admin, "/")
        assert "<title>" in console
        files = re.findall(r'(?:src|href)="/?([^"#:]+\.(?:js|css))"', console)
        assert files
        assert all(http_get(admin, f"/{file}") for file in files)
        instance.stop()
    assert (directory / "data/identity.json").exists()


def test_from_git(install, tmp_path):
    binary = install("cargo", "install", "--locked", "--git", built.ROOT.as_uri())
    assert_does_the_main_job(binary, tmp_path / "run")


def test_from_the_crate(install, target, tmp_path):
    flags = ["--locked", "--allow-dirty", "--no-verify", "--target-dir", target]
    call("cargo", "package", *flags, cwd=built.ROOT, timeout=BUILD_TIME)
    (crate,) = target.glob("package/*.crate")
    with tarfile.open(crate) as files:
        files.extractall(tmp_path, filter="data")
    source = tmp_path / crate.stem
    binary = install("cargo", "install", "--locked", "--path", source)
    shutil.rmtree(source)
    assert_does_the_main_job(binary, tmp_path / "run")


def test_from_what_the_dockerfile_copies(install, tmp_path):
    source = tmp_path / "source"
    command = copy_build_stage(source).removesuffix(" --root /installed")
    binary = install(*shlex.split(command), cwd=source)
    shutil.rmtree(source)
    assert_does_the_main_job(binary, tmp_path / "run")
