"""The alerts and the dashboard name only what exists, and work in a real Prometheus."""

import json
import re
import shlex
from contextlib import closing
from urllib.parse import urlencode

import confluent_kafka
import pytest
import yaml

from harness import built, wire
from harness.commands import operate
from harness.net import http_get, http_request
from harness.packages import PACKAGING, call, need, produce
from harness.processes import Daemon
from harness.waiting import wait_for, wait_for_value

pytestmark = pytest.mark.ours_only

PROMETHEUS = PACKAGING / "prometheus"
GROUPS = yaml.safe_load((PROMETHEUS / "alerts.yaml").read_text())["groups"]
ALERTS = {rule["alert"]: rule for group in GROUPS for rule in group["rules"]}
ALERT_TESTS = yaml.safe_load((PROMETHEUS / "alerts.test.yaml").read_text())["tests"]
DASHBOARD = json.loads((PACKAGING / "grafana/dashboard.json").read_text())
TARGETS = [target for panel in DASHBOARD["panels"] for target in panel.get("targets", [])]
VARIABLES = DASHBOARD["templating"]["list"]

SELECTOR = re.compile(r"\b(sluicegate_\w+|up\b)(?:\{([^}]*)\})?")
MATCHER = re.compile(r'(\w+)(?:=~|!~|!=|=)"([^"]*)"')
GROUPING = re.compile(r"\b(?:by|without|on|ignoring) \(([^)]*)\)")
SCRAPE_LABELS = {"job", "instance", "site"}
GAUGES_IN_SECONDS = {"sluicegate_link_lag_seconds"}


def reference():
    """The labels of each series, by the generated table."""
    series = {"up": set()}
    page = (built.ROOT / "docs/metrics.md").read_text()
    for name, words in re.findall(r"(?m)^\| `(sluicegate_\w+)` \|([^|]*)\|", page):
        labels = set(re.findall(r"\w+", words))
        if name.endswith("_seconds") and name not in GAUGES_IN_SECONDS:
            series |= {f"{name}_bucket": labels | {"le"}, f"{name}_sum": labels}
            series[f"{name}_count"] = labels
        else:
            series[name] = labels
    return {name: labels | SCRAPE_LABELS for name, labels in series.items()}


def unknown_names(query, text=""):
    """The metrics and labels that do not exist, in a query and in the text beside it."""
    series, unknown, labels = reference(), set(), set()
    for name, matchers in SELECTOR.findall(query):
        labels |= series.get(name, set())
        matched = {label for label, _ in MATCHER.findall(matchers)}
        unknown |= matched - series[name] if name in series else {name}
    for grouping in GROUPING.findall(query):
        kept = set(re.findall(r"\w+", grouping))
        unknown |= kept - labels
        labels &= kept
    shown = re.findall(r"\{\{(\w+)\}\}", text) + re.findall(r"\$labels\.(\w+)", text)
    return unknown | (set(shown) - labels)


def queries():
    """Each query of the alerts and the panels, with its text."""
    for rule in ALERTS.values():
        yield rule["expr"], " ".join(rule["annotations"].values())
    for target in TARGETS:
        yield target["expr"], target["legendFormat"]


def as_grafana_sends(query):
    query = query.replace("$__rate_interval", "1m")
    for variable in VARIABLES:
        if "allValue" in variable:
            query = query.replace(f"${variable['name']}", variable["allValue"])
    assert "$" not in query
    return query


def test_every_metric_and_label_exists():
    made_up = [(it["series"], "") for test in ALERT_TESTS for it in test["input_series"]]
    listed = [(it["query"], "") for it in VARIABLES if it["type"] == "query"]
    for query, text in [*queries(), *made_up, *listed]:
        assert SELECTOR.search(query), query
        assert unknown_names(query, text) == set(), query


@pytest.mark.parametrize(
    ("query", "text", "unknown"),
    [
        ("rate(sluicegate_request_total[1m])", "", "sluicegate_request_total"),
        ("sluicegate_link_lag_seconds_bucket", "", "sluicegate_link_lag_seconds_bucket"),
        ('sluicegate_link_state{forward="f"}', "", "forward"),
        ("sum by (topic) (sluicegate_requests_total)", "", "topic"),
        ("sum by (site) (sluicegate_link_state)", "{{ $labels.link }}", "link"),
        ("sluicegate_connections", "{{rack}}", "rack"),
    ],
)
def test_a_wrong_name_is_found(query, text, unknown):
    assert unknown_names(query, text) == {unknown}


def test_promtool_passes_the_rules_and_their_tests():
    need("promtool")
    assert f"{len(ALERTS)} rules found" in call(
        "promtool", "check", "rules", PROMETHEUS / "alerts.yaml"
    )
    call("promtool", "check", "config", PROMETHEUS / "prometheus.yaml")
    call("promtool", "test", "rules", PROMETHEUS / "alerts.test.yaml")


def test_each_alert_is_seen_both_firing_and_quiet():
    assert [test["name"] for test in ALERT_TESTS] == list(ALERTS)
    for test in ALERT_TESTS:
        samples = [look["exp_samples"] for look in test["promql_expr_test"]]
        assert [] in samples
        assert f'alertname="{test["name"]}"' in str(samples)


def test_each_alert_is_in_the_manual_and_gives_commands_that_exist():
    manual = (built.ROOT / "docs/monitoring.md").read_text()
    rows = re.findall(r"(?m)^\| `(Sluicegate\w+)` \| (\w+) \|", manual)
    assert rows == [(name, rule["labels"]["severity"]) for name, rule in ALERTS.items()]
    for name, rule in ALERTS.items():
        commands = re.findall(r"`([^`]+)`", rule["annotations"]["description"])
        assert commands, name
        for program, *arguments in map(shlex.split, commands):
            if program == "sluicegate":
                # An unknown word or flag is refused before this one is seen.
                assert "Usage" in call(built.DEBUG_BINARY, *arguments, "--help")


def test_the_panels_share_the_data_source_and_do_not_overlap():
    (source,) = (it["name"] for it in VARIABLES if it["type"] == "datasource")
    cells = []
    for panel in DASHBOARD["panels"]:
        assert panel["type"] == "row" or panel["datasource"]["uid"] == f"${{{source}}}"
        x, y, width, height = (panel["gridPos"][key] for key in "xywh")
        assert x + width <= 24
        cells += [(x + across, y + down) for across in range(width) for down in range(height)]
    assert len(cells) == len(set(cells))
    assert len({panel["id"] for panel in DASHBOARD["panels"]}) == len(DASHBOARD["panels"])


class Prometheus(Daemon):
    """Runs the example config, on these sites and in a hurry."""

    name = "Prometheus"
    clean_exit = 0

    def __init__(self, directory, sites):
        super().__init__(directory)
        self.sites = sites

    def prepare(self):
        config = yaml.safe_load((PROMETHEUS / "prometheus.yaml").read_text())
        config["global"] = {"scrape_interval": "1s", "evaluation_interval": "1s"}
        config["rule_files"] = [str(PROMETHEUS / file) for file in config["rule_files"]]
        for it in config["scrape_configs"][0]["static_configs"]:
            it["targets"] = [
                str(one.admin) for one in self.sites[it["labels"]["site"]].members.values()
            ]
        (self.directory / "prometheus.yaml").write_text(yaml.safe_dump(config))
        flags = [
            "--storage.tsdb.path=data",
            f"--web.listen-address={self.address}",
            "--log.level=warn",
        ]
        return ["prometheus", "--config.file=prometheus.yaml", *flags]

    def serves(self):
        return http_get(self.address, "/-/ready") is not None

    def ask(self, query):
        status, page = http_request(
            self.address, "GET", "/api/v1/query?" + urlencode({"query": query})
        )
        assert status == 200, f"{query}: {page}"
        return [series["metric"] for series in json.loads(page)["data"]["result"]]


# These have no series until something happens that does not happen below.
ONLY_AFTER_AN_EVENT = {
    "sluicegate_flow_dropped_offsets_total",
    "sluicegate_flow_memory_waits_total",
    "sluicegate_flow_refused_batches_total",
    "sluicegate_group_members_expired_total",
    "sluicegate_quota_throttles_total",
    "sluicegate_storage_errors_total",
    "sluicegate_storage_segment_syncs_total",
}


def unmatched_values(prometheus):
    """The label values that a query names, and that neither a series nor the source has."""
    sources = [
        file.read_text() for file in (built.ROOT / "src").rglob("*.rs") if "test" not in file.name
    ]
    for query, _ in queries():
        for name, matchers in SELECTOR.findall(query):
            for label, values in MATCHER.findall(matchers):
                for value in () if "$" in values else values.split("|"):
                    if name in ONLY_AFTER_AN_EVENT:
                        exists = any(f'"{name}"' in it and f'"{value}"' in it for it in sources)
                    else:
                        exists = prometheus.ask(f'{name}{{{label}="{value}"}}')
                    if not exists:
                        yield name, label, value


def test_a_real_prometheus_fills_the_dashboard_and_raises_an_alert(run, new_sluicegate, tmp_path):
    need("prometheus", "promtool")
    primary = new_sluicegate({"site.failure_timeout": "60s"}, size=2).start()
    link = {"name": "prices", "filter": "prices"}
    secondary = new_sluicegate(
        {
            "fanout": [{"name": "hq", "url": primary.bootstrap, "link": [link]}],
            "forward": [{"name": "up", "target": primary.bootstrap, "filter": "sensors"}],
            "router": [{"name": "all", "local_target_filter": ".*"}],
        }
    )
    secondary.settings["listener"] = [{"bind": str(secondary.address), "router": "all"}]
    secondary.start()
    # A forward has a time left only while it has records to send.
    operate(secondary, "forward", "pause")
    produce(built.DEBUG_BINARY, secondary.address, "sensors", "wind\n")
    sites = {"primary": primary, "secondary": secondary}
    prometheus = run(Prometheus(tmp_path / "prometheus", sites)).start()
    produce(built.DEBUG_BINARY, primary.members[1].address, "prices", "gold\n")
    settings = {"group.id": "billing", "auto.offset.reset": "earliest", "client.rack": "rack-1"}
    consumer = run(
        closing(confluent_kafka.Consumer({"bootstrap.servers": primary.bootstrap, **settings}))
    )
    consumer.subscribe(["prices"])
    wait_for("a record", lambda: (record := consumer.poll(0.1)) and not record.error())
    consumer.commit(asynchronous=False)

    def empty_panels():
        # Rates need traffic.
        produce(built.DEBUG_BINARY, primary.members[1].address, "prices", "gold\n")
        wire.metadata(secondary.address)
        unfilled.difference_update([it for it in unfilled if prometheus.ask(as_grafana_sends(it))])
        return {it for it in unfilled if SELECTOR.search(it)[1] not in ONLY_AFTER_AN_EVENT}

    unfilled = {target["expr"] for target in TARGETS}
    wait_for("the panels to fill", empty_panels, lambda empty: not empty, pause=0.5)
    wait_for_value("the values that are unknown", lambda: list(unmatched_values(prometheus)), [])
    for instance in (*primary.members.values(), secondary):
        call("promtool", "check", "metrics", input=http_get(instance.admin, "/metrics"))

    # Without its site, it would take a session's time to close.
    consumer.close()
    primary.kill()
    away = 'ALERTS{alertname="SluicegatePrimaryAway", site="secondary", fanout="hq"}'
    wait_for("the alert's wait to begin", lambda: prometheus.ask(away))
