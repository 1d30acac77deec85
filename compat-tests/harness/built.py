"""Where scripts/prepare.sh and cargo leave what they fetch and build."""

import subprocess
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
DEBUG_BINARY = ROOT / "target/debug/sluicegate"
RELEASE_BINARY = ROOT / "target/release/sluicegate"

COMPAT = ROOT / "target/compat"
JARS = COMPAT / "jars"
OLDEST_JARS = COMPAT / "oldest-jars"
NEWEST_JARS = COMPAT / "newest-jars"
JAVA_DRIVER = COMPAT / "java/Driver.class"
ETCD = COMPAT / "etcd"
GO_DRIVER = COMPAT / "go-driver"
GO_DRIVER_SOURCE = ROOT / "compat-tests/drivers/go"
FRANZ_GO_TESTS = COMPAT / "kgo.test"
NODE_DRIVER = COMPAT / "node/driver.js"
PYTHON_DRIVERS = ROOT / "compat-tests/drivers/python"

QUICK_JVM = (
    "-XX:TieredStopAtLevel=1",
    "-XX:+UseSerialGC",
    f"-XX:SharedArchiveFile={COMPAT / 'classes.jsa'}",
    # The JVM's own warnings would go to standard output, among a driver's events.
    "-Xlog:disable",
    "-Xlog:all=warning:stderr",
)
"""Flags that make Java start quickly, at the cost of its top speed."""


def prepare(what: str) -> None:
    """Runs a function of scripts/prepare.sh, for what too few tests need to fetch it ahead."""
    script = f"source scripts/prepare.sh; prepare_{what}"
    subprocess.run(["bash", "-euc", script], cwd=ROOT, check=True)


def short_lived_java(main_class: str) -> list[str]:
    """The command for a driver or one of Kafka's tools."""
    return [
        "java",
        *QUICK_JVM,
        "-Dfile.encoding=UTF-8",
        "-Dlog4j2.loggerContextFactory=org.apache.logging.log4j.simple.SimpleLoggerContextFactory",
        "-Dlog4j2.simplelogLevel=WARN",
        "-cp",
        f"{JARS}/*:{JAVA_DRIVER.parent}",
        main_class,
    ]
