"""The Debian package, the image, the Compose file and the StatefulSet, as far as they go without
systemd or a container engine. Their own commands, variables and configs run on the real binary.

packaging/test_cargo.py has the installations by cargo.
"""

import json
import random
import re
import shlex
import shutil
import signal
import tomllib
from collections import defaultdict
from functools import cache
from pathlib import Path

import confluent_kafka
import kubernetes_validate
import pytest
import yaml

from harness import built, wire
from harness.net import LOOPBACK, Address, Relay, free_address, http_get, http_request
from harness.packages import (
    PACKAGING,
    Packaged,
    call,
    consume,
    copy_build_stage,
    dockerfile,
    need,
    produce,
)
from harness.servers import Etcd
from harness.waiting import PATIENCE, wait_for, wait_for_value

pytestmark = pytest.mark.ours_only

BINARY = built.DEBUG_BINARY
CONFIG = "/etc/sluicegate/sluicegate.toml"
CARGO = tomllib.loads((built.ROOT / "Cargo.toml").read_text())["package"]


def under(root, path):
    return root / path.lstrip("/")


def rooted(root, text):
    """Moves the paths of an installation to a directory."""
    return re.sub(r"/(etc|var/lib|usr/bin)/sluicegate", rf"{root}\g<0>", text)


# The sources


def embedded_files():
    for file in (built.ROOT / "src/admin/console").iterdir():
        yield str(file.relative_to(built.ROOT))
    for source in (built.ROOT / "src").rglob("*.rs"):
        if "test" not in str(source.relative_to(built.ROOT)):
            for path in re.findall(r'include_(?:str|bytes)!\(\s*"([^"]+)"', source.read_text()):
                yield str((source.parent / path).resolve().relative_to(built.ROOT))


def test_the_crate_and_the_image_have_every_file_that_the_binary_embeds(tmp_path):
    needed = {"Cargo.lock", "src/main.rs", *embedded_files()}
    listing = ["--list", "--locked", "--allow-dirty", f"--target-dir={tmp_path / 'target'}"]
    assert needed <= set(call("cargo", "package", *listing, cwd=built.ROOT).splitlines())

    copy_build_stage(tmp_path / "source")
    assert {path for path in needed if not (tmp_path / "source" / path).exists()} == set()


def test_the_build_context_is_what_the_dockerfile_copies():
    copies = [it.split() for word, it in dockerfile() if word == "COPY" and "--from" not in it]
    sources = {source for copy in copies for source in copy[:-1]}
    patterns = re.findall(r"(?m)^[^#\n].*", (built.ROOT / ".dockerignore").read_text())
    assert patterns == ["*", *sorted(f"!{source}" for source in sources)]
    assert all((built.ROOT / source).exists() for source in sources)
    assert ("FROM", f"rust:{CARGO['rust-version']}-bookworm AS build") in dockerfile()


# Debian

one_package = pytest.mark.xdist_group("debian")


@pytest.fixture(scope="module")
def deb(tmp_path_factory):
    need("dpkg-shlibdeps")
    directory = tmp_path_factory.mktemp("deb")
    script = [built.ROOT / "scripts/deb", "--binary", BINARY, "--output", directory]
    built_at = call(*script, variables={"DPKG_DEB_COMPRESSOR_TYPE": "none"}, timeout=600)
    yield Path(built_at.strip())
    shutil.rmtree(directory)


def dpkg(root, *arguments):
    """The maintainer scripts run on this machine, and keep to DPKG_ROOT."""
    forces = "--force-script-chrootless", "--force-depends", "--force-not-root"
    return call("dpkg", f"--root={root}", f"--log={root}/dpkg.log", *forces, *arguments)


@pytest.fixture
def root(deb, tmp_path):
    """An empty system, with the package installed in it."""
    need("systemd-analyze")
    root = tmp_path / "root"
    for directory in ("etc", "var/lib/dpkg"):
        (root / directory).mkdir(parents=True)
    dpkg(root, "--install", deb)
    return root


def unit(root):
    settings = defaultdict(list)
    text = (root / "lib/systemd/system/sluicegate.service").read_text()
    for key, value in re.findall(r"(?m)^(\w+)=(.*)", text):
        settings[key].append(value)
    return settings


@cache
def system_calls(name):
    """Those that a name in a SystemCallFilter stands for."""
    if not name.startswith("@"):
        return {name}
    members = re.findall(r"(?m)^ +(@?[\w-]+)$", call("systemd-analyze", "syscall-filter", name))
    return set().union(*map(system_calls, members))


def allowed_calls(filters):
    allowed = set()
    for line in filters:
        named = set().union(*map(system_calls, line.removeprefix("~").split()))
        allowed = allowed - named if line.startswith("~") else allowed | named
    return allowed


@one_package
def test_lintian_finds_no_fault(deb):
    need("lintian")
    # Only the fixture leaves it uncompressed, to save time.
    tags = "uses-no-compression-for-control-tarball,uses-no-compression-for-data-tarball"
    flags = ["--allow-root", "--fail-on=error,warning", f"--suppress-tags={tags}"]
    assert call("lintian", *flags, deb, timeout=600) == ""


@one_package
def test_systemd_takes_the_unit_and_finds_it_hardened(root, tmp_path):
    file = tmp_path / "sluicegate.service"
    text = (root / "lib/systemd/system" / file.name).read_text()
    file.write_text(text.replace("=/usr/bin/sluicegate", f"={root}/usr/bin/sluicegate"))
    # An unknown key is only a warning, unless it is asked to count those.
    call("systemd-analyze", "verify", "--man=no", "--recursive-errors=no", file)
    report = call("systemd-analyze", "security", "--offline=yes", file)
    assert float(re.search(r"Overall exposure level .*: ([\d.]+)", report)[1]) < 2


@one_package
def test_the_service_serves_reloads_and_stops_within_its_sandbox(root, run, tmp_path):
    need("strace")
    service, kafka, admin = unit(root), free_address(), free_address()
    config, trace = under(root, CONFIG), tmp_path / "trace"
    call(BINARY, "config", "check", config)
    text = rooted(root, config.read_text())
    text = text.replace("127.0.0.1:9092", str(kafka)).replace("127.0.0.1:9640", str(admin))
    config.write_text(text)
    state = root / "var/lib" / service["StateDirectory"][0]
    # With -D, the process that is started is the server, and its tracer is another.
    command = [shutil.which("strace"), "-Df", "-o", trace]
    command += shlex.split(rooted(root, service["ExecStart"][0]))
    instance = run(Packaged(state, command, {}, admin)).start()
    pid = instance.process.pid

    def reload():
        for line in service["ExecReload"]:
            call(*shlex.split(rooted(root, line).replace("$MAINPID", str(pid))))

    # Large enough to be sent from its file.
    records = ("x" * 100_000 + "\n") * 5
    produce(BINARY, kafka, "prices", records)
    assert consume(BINARY, kafka, "prices") == records
    # It forwards to itself, by a name that must be looked up.
    forward = f'name = "f"\ntarget = "localhost:{kafka.port}"\nfilter = "prices"\nprefix = "x."'
    config.write_text(f"{text}\n[[forward]]\n{forward}\n")
    reload()
    dialled = re.compile(rf" connect\(.*htons\({kafka.port}\)")
    wait_for("the forward to dial", trace.read_text, dialled.search)
    config.write_text(text + "no such thing\n")
    with pytest.raises(RuntimeError, match=r"sluicegate\.toml, line"):
        reload()
    call(BINARY, "topic", "delete", "prices", "--yes", f"--bootstrap={kafka}")
    instance.stop()

    log = wait_for("the trace", trace.read_text, re.compile(rf"(?m)^{pid} +\+\+\+ exited").search)
    assert signal.SIGHUP.name in log
    used = set(re.findall(r"(?m)^\d+ +(\w+)\(", log))
    assert {"fdatasync", "sendfile"} <= used
    assert used - allowed_calls(service["SystemCallFilter"]) == set()
    families = set(re.findall(r" socket\((\w+)", log))
    assert "AF_NETLINK" in families
    assert families <= set(service["RestrictAddressFamilies"][0].split())
    written = set(re.findall(r' open\w*\([^"]*"([^"]+)", O_(?:WRONLY|RDWR)', log))
    assert written
    assert {path for path in written if not Path(path).is_relative_to(state)} == set()


@one_package
def test_an_upgrade_keeps_the_config_and_a_purge_keeps_the_data(deb, root):
    enabled = root / "etc/systemd/system/multi-user.target.wants/sluicegate.service"
    config, data = under(root, CONFIG), root / "var/lib/sluicegate/data/checkpoint"
    account = rf"(?m)^{unit(root)['User'][0]}:x:\d{{1,3}}:.*/nologin$"
    assert re.search(account, (root / "etc/passwd").read_text())
    assert enabled.is_symlink()
    completions = root / "usr/share/bash-completion/completions/sluicegate"
    assert "sluicegate" in call("bash", "-c", f"source {completions}; complete -p")

    config.write_text("# mine\n")
    data.parent.mkdir(parents=True)
    data.write_text("records")
    enabled.unlink()
    dpkg(root, "--install", deb)
    assert config.read_text() == "# mine\n"
    assert not enabled.is_symlink()

    dpkg(root, "--remove", "sluicegate")
    assert config.exists()
    assert "/var/lib/sluicegate is kept" in dpkg(root, "--purge", "sluicegate")
    assert not config.exists()
    assert not (root / "usr/bin/sluicegate").exists()
    assert data.read_text() == "records"


# Containers


class Network(dict):
    """Gives each host's name a loopback address of its own, so that no port has to change."""

    def __init__(self, *names):
        subnet = f"127.{random.randrange(1, 255)}.{random.randrange(256)}"
        super().__init__({name: f"{subnet}.{n}" for n, name in enumerate(names, 2)})

    def resolve(self, text, host):
        """As seen on that host, whose every address is its one."""
        names = self | {"0.0.0.0": self[host]}
        return re.sub(r"[\w.-]+(?=:\d+)", lambda found: names.get(found[0], found[0]), text)


def image_variables():
    return dict(it.split("=") for word, it in dockerfile() if word == "ENV")


def check_with_variables(config, variables):
    """`config check` reads no variables, so they are written into a copy of the file."""
    flags = {"SLUICEGATE_ADMIN": "SLUICEGATE_ADMIN__BIND"}
    text = config.read_text()
    for name, value in variables.items():
        if found := re.fullmatch(r"SLUICEGATE_(\w+)__(\w+)", flags.get(name, name)):
            section, key = map(str.lower, found.groups())
            line = f"{key} = {json.dumps(value)}\n"
            text, count = re.subn(rf"(?m)^\[+{section}\]+\n", rf"\g<0>{line}", text)
            text += "" if count else f"[{section}]\n{line}"
    (copy := config.with_suffix(".checked")).write_text(text)
    call(BINARY, "config", "check", copy)


def container(root, network, host, files, variables, mounts):
    """Runs the image's command, with `files` by their paths. Only `mounts` may be written to."""
    image = dict(dockerfile())
    variables = {name: rooted(root, it) for name, it in (image_variables() | variables).items()}
    for path, text in files.items():
        under(root, path).parent.mkdir(parents=True, exist_ok=True)
        under(root, path).write_text(rooted(root, text))
    config = Path(variables["SLUICEGATE_CONFIG"])
    data = Path(tomllib.loads(config.read_text())["instance"]["data_dir"])
    assert any(data.is_relative_to(under(root, mount)) for mount in mounts)
    # While it still binds every address, which asks more of a config than loopback does.
    check_with_variables(config, variables)

    config.write_text(network.resolve(config.read_text(), host))
    variables = {name: network.resolve(it, host) for name, it in variables.items()}
    program, *arguments = json.loads(image["ENTRYPOINT"]) + json.loads(image["CMD"])
    directory = under(root, image["WORKDIR"])
    directory.mkdir(parents=True)
    admin = Address(network[host], 9640)
    return Packaged(directory, [BINARY.with_name(program), *arguments], variables, admin)


def execute(instance, program, *arguments):
    """As `docker exec` or `kubectl exec` would."""
    return call(BINARY.with_name(program), *arguments, variables=instance.variables)


def test_the_image_serves_as_it_is(run, tmp_path):
    network, image = Network("image"), dict(dockerfile())
    assert ("COPY", "packaging/docker/sluicegate.toml /etc/sluicegate/") in dockerfile()
    files = {CONFIG: (PACKAGING / "docker/sluicegate.toml").read_text()}
    variables = {"SLUICEGATE_ADMIN": "0.0.0.0:9640", "SLUICEGATE_ADMIN__TOKEN": "secret"}
    run(container(tmp_path, network, "image", files, variables, [image["VOLUME"]])).start()

    kafka, admin = (Address(network["image"], int(port)) for port in image["EXPOSE"].split())
    produce(BINARY, kafka, "prices", "gold\n")
    assert consume(BINARY, kafka, "prices") == "gold\n"
    assert http_request(admin, "GET", "/metrics")[0] == 401


COMPOSE = PACKAGING / "docker/compose.yaml"


def test_compose_takes_its_file_and_asks_for_a_token():
    need("docker-compose")
    command = ["docker-compose", "--file", COMPOSE, "config", "--quiet"]
    call(*command, variables={"SLUICEGATE_ADMIN_TOKEN": "secret"})
    with pytest.raises(RuntimeError, match="set it to a secret"):
        call(*command, variables={"SLUICEGATE_ADMIN_TOKEN": ""})


def test_the_compose_sites_mirror_a_tree_for_clients_on_the_host(run, tmp_path):
    text = re.sub(r"\$\{SLUICEGATE_ADMIN_TOKEN:\?.*\}", "secret", COMPOSE.read_text())
    services = yaml.safe_load(text)["services"]
    network = Network(LOOPBACK, *services)
    for name, service in services.items():
        build = service["build"]
        assert (COMPOSE.parent / build["context"] / build["dockerfile"]).is_file()
        mounts = {path: source for source, path, *_ in (it.split(":") for it in service["volumes"])}
        files = {CONFIG: (COMPOSE.parent / mounts.pop(CONFIG)).read_text()}
        site = container(tmp_path / name, network, name, files, service["environment"], mounts)
        run(site).start()
        execute(site, *service["healthcheck"]["test"][1:])
        for host, outer, inner in (it.split(":") for it in service["ports"]):
            run(Relay(Address(network[host], int(outer)), Address(network[name], int(inner))))

    host = network[LOOPBACK]
    primary, secondary = Address(host, 9192), Address(host, 9292)
    produce(BINARY, primary, "orders", "one\n")
    produce(BINARY, primary, "prices.metals", "gold\n")
    wait_for("the mirror", lambda: "prices.metals" in wire.metadata(secondary).topics)
    wait_for_value("its records", lambda: consume(BINARY, secondary, "prices.metals"), "gold\n")
    assert "orders" not in wire.metadata(secondary).topics
    # Here the containers' addresses can be reached too, and on a real host they cannot.
    for address in (primary, secondary):
        assert advertised(address) == {1: address}
    token = {"SLUICEGATE_ADMIN_TOKEN": "secret"}
    assert "live" in call(BINARY, "link", "status", f"--admin={host}:9642", variables=token)


def advertised(address):
    brokers = confluent_kafka.Producer({"bootstrap.servers": str(address)}).list_topics(
        timeout=PATIENCE
    )
    return {id: Address(it.host, it.port) for id, it in brokers.brokers.items()}


# Kubernetes

OLDEST_KUBERNETES = "1.35"
OBJECTS = {
    (it["kind"], it["metadata"]["name"]): it
    for it in yaml.safe_load_all((PACKAGING / "kubernetes/sluicegate.yaml").read_text())
}
STATEFUL_SET = OBJECTS["StatefulSet", "sluicegate"]["spec"]
POD = STATEFUL_SET["template"]["spec"]
(CONTAINER,) = POD["containers"]
PORTS = {port["name"]: port["containerPort"] for port in CONTAINER["ports"]}


def test_the_objects_are_valid_and_agree():
    for each in OBJECTS.values():
        kubernetes_validate.validate(each, OLDEST_KUBERNETES, strict=True)

    labels = STATEFUL_SET["template"]["metadata"]["labels"]
    (spread,) = POD["topologySpreadConstraints"]
    budget = OBJECTS["PodDisruptionBudget", "sluicegate"]["spec"]
    for selector in (STATEFUL_SET["selector"], budget["selector"], spread["labelSelector"]):
        assert selector == {"matchLabels": labels}
    headless = OBJECTS["Service", STATEFUL_SET["serviceName"]]["spec"]
    assert headless["clusterIP"] == "None"
    for service in (headless, OBJECTS["Service", "sluicegate"]["spec"]):
        assert service["selector"] == labels
        assert all(port["port"] == PORTS[port["targetPort"]] for port in service["ports"])
    assert CONTAINER["image"] == f"sluicegate:{CARGO['version']}"
    assert dict(dockerfile())["USER"] == "{runAsUser}:{runAsGroup}".format(**POD["securityContext"])


def pod_variables(ordinal):
    fields = {
        "metadata.name": f"sluicegate-{ordinal}",
        "metadata.namespace": "data",
        "metadata.labels['apps.kubernetes.io/pod-index']": str(ordinal),
        "metadata.labels['topology.kubernetes.io/zone']": f"zone-{ordinal}",
    }
    variables = {}
    for it in CONTAINER["env"]:
        if "value" in it:
            value = re.sub(r"\$\((\w+)\)", lambda found: variables[found[1]], it["value"])
        else:
            value = fields[it["valueFrom"]["fieldRef"]["fieldPath"]]
        variables[it["name"]] = value
    return variables


def pod_files(etcd):
    """The ConfigMap's, and those of the Secret that the manual makes."""
    manual = (built.ROOT / "docs/installing.md").read_text()
    secrets = re.search(r"create secret generic (\S+)((?:.*\\\n)*.*)", manual)
    sources = {
        ("secret", secrets[1]): {key: f"a-{key}" for key in re.findall(r"=([\w-]+)=", secrets[2])},
        ("configMap", "sluicegate"): OBJECTS["ConfigMap", "sluicegate"]["data"],
    }
    paths = {mount["name"]: mount["mountPath"] for mount in CONTAINER["volumeMounts"]}
    for volume in POD["volumes"]:
        (kind,) = volume.keys() - {"name"}
        for key, text in sources[kind, *volume[kind].values()].items():
            yield f"{paths[volume['name']]}/{key}", re.sub(r"http://[\w.-]+:2379", etcd.url, text)


@pytest.mark.usefixtures("etcd")
def test_the_pods_form_a_site_of_three_zones(run, tmp_path):
    first = STATEFUL_SET["ordinals"]["start"]
    ordinals = range(first, first + STATEFUL_SET["replicas"])
    names = {n: f"sluicegate-{n}.{STATEFUL_SET['serviceName']}.data.svc" for n in ordinals}
    network = Network(*names.values())
    claims = [claim["metadata"]["name"] for claim in STATEFUL_SET["volumeClaimTemplates"]]
    mounts = [it["mountPath"] for it in CONTAINER["volumeMounts"] if it["name"] in claims]
    files = dict(pod_files(run(Etcd(tmp_path / "etcd")).start()))
    pods = [
        run(container(tmp_path / name, network, name, files, pod_variables(n), mounts))
        for n, name in names.items()
    ]
    for pod in pods:
        pod.launch(pod.prepare())
    for pod in pods:
        pod.wait_until_serving()
        for kind in ("startup", "readiness", "liveness"):
            probe = CONTAINER[f"{kind}Probe"]["httpGet"]
            assert http_get(Address(pod.admin.host, PORTS[probe["port"]]), probe["path"])

    addresses = {n: Address(network[name], PORTS["kafka"]) for n, name in names.items()}
    racks = {1: "zone-1", 2: "zone-2", 3: "zone-3"}
    wait_for_value("the racks", lambda: wire.metadata(addresses[1]).racks, racks)
    assert advertised(addresses[1]) == addresses
    # With three replicas, a record commits only if the peer addresses work.
    execute(
        pods[0],
        "sluicegate",
        "topic",
        "create",
        "prices",
        "--replicas=3",
        f"--bootstrap={addresses[1]}",
    )
    produce(BINARY, addresses[2], "prices", "gold\n")
    assert consume(BINARY, addresses[3], "prices") == "gold\n"
    assert "zone-3" in execute(pods[0], "sluicegate", "site", "status")
