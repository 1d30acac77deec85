"""Where scripts/prepare.sh and cargo leave what they fetch and build."""

from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
DEBUG_BINARY = ROOT / "target/debug/sluicegate"
RELEASE_BINARY = ROOT / "target/release/sluicegate"

COMPAT = ROOT / "target/compat"
JARS = COMPAT / "jars"
JAVA_DRIVER = COMPAT / "java/Driver.class"
GO_DRIVER = COMPAT / "go-driver"
NODE_DRIVER = COMPAT / "node/driver.js"
PYTHON_DRIVERS = ROOT / "compat-tests/drivers/python"


def short_lived_java(main_class: str) -> list[str]:
    """The command for a driver or one of Kafka's tools, tuned to start quickly."""
    return [
        "java",
        "-XX:TieredStopAtLevel=1",
        "-XX:+UseSerialGC",
        "-Dfile.encoding=UTF-8",
        "-Dlog4j2.loggerContextFactory=org.apache.logging.log4j.simple.SimpleLoggerContextFactory",
        "-Dlog4j2.simplelogLevel=WARN",
        "-cp",
        f"{JAVA_DRIVER.parent}:{JARS}/*",
        main_class,
    ]
