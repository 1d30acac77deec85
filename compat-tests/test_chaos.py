"""The chaos run's checker, on histories with one planted fault each, and its schedules."""

import itertools
from dataclasses import replace

import pytest

from chaos import checker, schedule, world
from chaos.history import (
    PRIMARY,
    SECONDARY,
    TARGET,
    Ack,
    Alarm,
    Assigned,
    Commit,
    Crash,
    End,
    Files,
    History,
    Injected,
    Planned,
    Position,
    Read,
    Replica,
    Revoked,
    Role,
    Send,
    Stored,
    Stuck,
    Unverified,
)
from chaos.workload import INSTANCES

SITES = (PRIMARY, SECONDARY, TARGET)


class Story:
    """A history of one partition of each topic, in which a tenth of a second parts two events."""

    def __init__(self):
        self.events = []
        self.now = 0.0

    def tick(self, seconds=0.1):
        self.now += seconds
        return self.now

    def add(self, kind, *fields, client="runner"):
        self.events.append(kind(*fields, client=client, at=self.tick()))

    def send(self, value, offset=None, txn="", client="writer", topic="t", source=""):
        """It is acknowledged if it has an offset."""
        self.add(Send, topic, 0, value, txn, source, client=client)
        if offset is not None:
            self.add(Ack, value, offset, client=client)

    def write(self, values):
        for offset, value in enumerate(values):
            self.send(value, offset)

    def transact(self, values, outcome):
        for value in values:
            self.send(value, txn="txn")
        self.add(End, "txn", outcome)

    def store(self, values, sites=SITES, topic="t"):
        for site in sites:
            for offset, value in enumerate(values):
                self.add(Stored, site, topic, 0, offset, value)

    def read(self, value, offset, client="reader", site=PRIMARY):
        self.add(Read, site, "t", 0, offset, value, client=client)

    def assign(self, client):
        self.add(Assigned, "g", 0, client=client)

    def revoke(self, client):
        self.add(Revoked, "g", 0, client=client)

    def commit(self, offset, client="a", outcome="committed", began=None, in_transaction=False):
        began = began or self.tick()
        self.add(Commit, "g", 0, offset, began, outcome, in_transaction, client=client)

    def show(self, offset, began=None):
        self.add(Position, "g", 0, offset, began or self.tick(), client="watcher")

    def found(self):
        """Every story is too short to prove anything, so that is left out."""
        return {it.kind for it in checker.check(History(self.events))} - {"too-little"}


@pytest.fixture
def story():
    return Story()


@pytest.mark.parametrize(
    ("stored", "kinds"),
    [
        ("abc", set()),
        ("ab", {"lost-write"}),
        ("abcc", {"duplicate-write", "forward-duplicated"}),
        ("abcx", {"phantom"}),
        ("acb", {"reordered", "two-values", "duplicate-write"}),
    ],
)
def test_acknowledged_writes_are_stored_once_and_in_order(story, stored, kinds):
    story.write("abc")
    story.store(stored)
    assert story.found() == kinds


@pytest.mark.parametrize("stored", ["b", "ab", "ba"])
def test_a_write_in_doubt_may_land_at_any_time_or_never(story, stored):
    story.send("a")
    story.send("b", stored.index("b"))
    story.store(stored)
    assert story.found() == set()


def test_a_write_in_doubt_must_stay_once_it_has_been_read(story):
    story.send("a")
    story.read("a", 0)
    assert story.found() == {"lost-write"}


def test_a_record_in_the_wrong_topic_is_a_phantom(story):
    story.write("a")
    story.store("a", topic="other")
    assert story.found() == {"phantom"}


@pytest.mark.parametrize(("second", "kinds"), [("writer", {"reordered"}), ("other", set())])
def test_writes_in_flight_together_are_ordered_only_within_a_writer(story, second, kinds):
    story.send("a")
    story.send("b", 0, client=second)
    story.add(Ack, "a", 1)
    story.store("ba")
    assert story.found() == kinds


def test_a_write_lies_after_any_that_was_acknowledged_before_it(story):
    story.send("a", 1)
    story.send("b", 0, client="other")
    story.store("ba")
    assert story.found() == {"reordered"}


@pytest.mark.parametrize(("site", "kinds"), [(PRIMARY, True), (SECONDARY, True), (TARGET, False)])
def test_an_offset_has_one_value_on_the_primary_and_its_mirror(story, site, kinds):
    story.write("ab")
    story.store("ab", [PRIMARY, SECONDARY])
    story.read("b", 0, site=site)
    assert ("two-values" in story.found()) == kinds


@pytest.mark.parametrize(
    ("outcome", "stored", "kinds"),
    [
        ("committed", "ab", set()),
        ("committed", "a", {"half-committed", "lost-write"}),
        ("committed", "", {"lost-write"}),
        ("aborted", "", set()),
        ("aborted", "ab", {"aborted-read"}),
        ("unknown", "ab", set()),
        ("unknown", "", set()),
        ("unknown", "a", {"half-committed"}),
    ],
)
def test_a_transaction_is_stored_as_its_writer_was_told(story, outcome, stored, kinds):
    story.transact("ab", outcome)
    story.store(stored)
    assert story.found() == kinds


@pytest.mark.parametrize("outcome", ["aborted", "unknown"])
def test_no_reader_sees_a_transaction_that_did_not_commit(story, outcome):
    story.transact("ab", outcome)
    story.read("a", 0)
    assert story.found() == {"aborted-read"}


@pytest.mark.parametrize("copies", ["", "x", "xy"])
def test_a_copier_copies_each_record_once(story, copies):
    story.add(Role, "copier", PRIMARY, ["t", "copies"], "g")
    story.write("a")
    story.store("a")
    for value in "xy":
        story.send(value, txn=value, topic="copies", source="a")
    story.store(copies, topic="copies")
    assert story.found() == (set() if copies == "x" else {"not-copied-once"})


@pytest.mark.parametrize(
    ("read", "kinds"),
    [
        ("abc", set()),
        ("ac", {"missed-read"}),
        ("ab", {"missed-read"}),
        ("acb", {"reordered"}),
        ("abbc", {"reordered"}),
    ],
)
def test_a_reader_is_given_everything_in_order(story, read, kinds):
    story.add(Role, "reader", PRIMARY, ["t"], client="reader")
    story.write("abc")
    story.store("abc")
    for value in read:
        story.read(value, "abc".index(value))
    assert story.found() == kinds


@pytest.mark.parametrize(("resumed_at", "kinds"), [(0, set()), (1, set()), (2, {"missed-read"})])
@pytest.mark.parametrize("successor", "ab")
def test_a_group_may_read_again_after_a_rebalance_but_not_skip(story, successor, resumed_at, kinds):
    for member in "ab":
        story.add(Role, "member", PRIMARY, ["t"], "g", client=member)
    story.write("xyz")
    story.store("xyz")
    story.read("x", 0, "a")
    story.assign(successor)
    for offset in range(resumed_at, 3):
        story.read("xyz"[offset], offset, successor)
    assert story.found() == kinds


@pytest.fixture
def taken_over(story):
    """Member a still believes that it has the partition, and b has committed."""
    story.assign("a")
    story.commit(1, "a")
    story.assign("b")
    story.commit(2, "b")
    return story


def test_two_members_whose_commits_are_both_accepted(taken_over):
    taken_over.commit(3, "a")
    assert taken_over.found() == {"two-members"}


def test_a_member_that_was_replaced_unawares_may_try_to_commit(taken_over):
    taken_over.commit(3, "a", "unknown")
    assert taken_over.found() == set()


def test_a_member_may_get_its_partition_back(taken_over):
    taken_over.revoke("a")
    taken_over.assign("a")
    taken_over.commit(3, "a")
    assert taken_over.found() == set()


def test_a_paused_member_may_hear_late_of_its_last_commit(story):
    story.assign("a")
    story.commit(1, "a")
    began = story.tick()
    story.assign("b")
    story.commit(3, "b")
    story.commit(2, "a", began=began)
    assert story.found() == set()


@pytest.mark.parametrize("shown", [-1, 1])
def test_an_acknowledged_commit_is_not_lost(story, shown):
    story.commit(1)
    story.commit(2)
    story.show(shown)
    assert story.found() == {"commit-went-back"}


def test_a_commit_in_doubt_must_stay_once_it_has_been_shown(story):
    story.commit(1)
    story.commit(2, outcome="unknown")
    story.show(1)
    assert story.found() == set()
    story.show(2)
    story.show(1)
    assert story.found() == {"commit-went-back"}


def test_an_offset_that_was_asked_for_before_a_commit_may_be_older(story):
    story.commit(1)
    began = story.tick()
    story.commit(2)
    story.show(1, began)
    assert story.found() == set()


@pytest.mark.parametrize(("outcome", "took"), [("unknown", 0.1), ("committed", 5)])
def test_a_commit_that_timed_out_may_land_late_but_once(story, outcome, took):
    began = story.tick()
    story.tick(took)
    story.commit(1, outcome=outcome, began=began)
    story.commit(2)
    story.show(1)
    assert story.found() == set()
    story.commit(3)
    story.show(1)
    assert story.found() == {"commit-went-back"}


def test_a_transaction_in_doubt_may_not_land_late(story):
    story.commit(1, outcome="unknown", in_transaction=True)
    story.commit(2, in_transaction=True)
    story.show(1)
    assert story.found() == {"commit-went-back"}


@pytest.mark.parametrize(("shown", "kind"), [(1, "aborted-read"), (2, "phantom")])
def test_an_offset_is_shown_only_if_it_was_committed(story, shown, kind):
    story.commit(1, outcome="aborted", in_transaction=True)
    story.show(shown)
    story.commit(shown, in_transaction=True)
    assert story.found() == {kind}


@pytest.mark.parametrize(
    ("site", "stored", "kinds"),
    [
        (SECONDARY, "ab", {"mirror-differs"}),
        (TARGET, "ac", {"forward-lost"}),
        (TARGET, "abbc", {"forward-duplicated"}),
        (TARGET, "acb", {"reordered"}),
    ],
)
def test_the_other_sites_hold_what_the_primary_does(story, site, stored, kinds):
    story.write("abc")
    story.store("abc", [it for it in SITES if it != site])
    story.store(stored, [site])
    assert story.found() == kinds


@pytest.mark.parametrize("batches", [["0:aa", "1:xx"], ["0:aa"], ["0:aa", "1:bb", "2:cc"]])
@pytest.mark.parametrize(
    ("site", "kind"), [(PRIMARY, "replica-differs"), (SECONDARY, "mirror-differs")]
)
def test_replicas_and_mirrors_have_the_same_bytes(story, site, kind, batches):
    story.add(Replica, PRIMARY, "one", "t", 0, ["0:aa", "1:bb"])
    story.add(Replica, site, "two", "t", 0, ["0:aa", "1:bb"])
    assert story.found() == set()
    story.add(Replica, site, "three", "t", 0, batches)
    assert story.found() == {kind}


@pytest.mark.parametrize(
    ("trouble", "kind"),
    [
        (Crash, "crash"),
        (Stuck, "no-recovery"),
        (Alarm, "client-alarm"),
        (Unverified, "mirror-differs"),
    ],
)
def test_trouble_that_was_recorded_is_an_anomaly(story, trouble, kind):
    story.add(trouble, "what happened")
    assert story.found() == {kind}


@pytest.fixture
def full_run(story):
    story.add(Planned, 2)
    for fault in ("kill", "cut"):
        story.add(Injected, fault, 0, "seen")
    values = [f"v{number}" for number in range(500)]
    story.write(values)
    story.store(values)
    for offset, value in enumerate(values):
        story.read(value, offset)
    for number in range(50):
        story.add(End, f"txn-{number}", "committed" if number % 2 else "aborted")
        story.assign("a")
        story.commit(number)
        story.show(number)
        story.add(Replica, PRIMARY, f"holder-{number}", "t", 0, ["0:aa"])
    return story.events


@pytest.mark.parametrize("lacking", [Ack, End, Read, Position, Assigned, Replica, Injected])
def test_a_run_fails_if_it_did_too_little(full_run, lacking):
    assert checker.check(History(full_run)) == []
    rest = History(it for it in full_run if not isinstance(it, lacking))
    assert {it.kind for it in checker.check(rest)} == {"too-little"}


@pytest.mark.parametrize("event", [Injected("pause", 0, ""), Planned(1)], ids=["idle", "skipped"])
def test_a_run_fails_if_a_fault_did_nothing(full_run, event):
    assert [it.kind for it in checker.check(History([*full_run, event]))] == ["too-little"]


def test_a_history_is_read_while_it_grows(tmp_path):
    first = Ack("a", 0, client="writer", at=1)
    second = replace(first, value="b", at=2)
    files, text = Files(tmp_path), first.line() + second.line()
    (tmp_path / "writer.jsonl").write_text(text[:-5])
    assert files.read().of(Ack) == [first]
    (tmp_path / "writer.jsonl").write_text(text)
    assert files.read().of(Ack) == [first, second]


def test_a_seed_decides_its_schedule():
    assert schedule.draw(1, 60) == schedule.draw(1, 60) != schedule.draw(2, 60)


def test_schedules_have_every_fault_and_stay_within_what_is_promised():
    for seed in range(50):
        faults = schedule.draw(seed, 180)
        assert {it.kind for it in faults} == set(schedule.KINDS)
        damaged = {target for it in faults if it.kind == "damage" for target in it.targets}
        assert len(damaged) == 1
        assert damaged < set(INSTANCES)
        assert all(len(set(it.others)) == 2 for it in faults if it.kind == "move")
        for earlier, later in itertools.combinations(faults, 2):
            assert not earlier.claims & later.claims or earlier.at + earlier.lasts < later.at


def test_only_a_start_may_fail_for_a_full_disk():
    began, ready = "INFO read the config file\n", "INFO instance 1 is ready\n"
    full = "error: cannot write identity.new: No space left on device (os error 28)\n"
    assert world.found_no_room(began + ready + began + full)
    assert not world.found_no_room(began + ready + full)
    assert not world.found_no_room(began + full + began + "error: another cause\n")
