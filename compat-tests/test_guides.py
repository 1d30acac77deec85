"""Every page of docs/guides/ does what it says. harness/guides.py has the convention."""

import os
import re

import pytest

from harness import guides
from harness.waiting import wait_for_value

pytestmark = pytest.mark.ours_only


@pytest.fixture
def follow(request, tmp_path):
    if not guides.can_isolate():
        give_up = pytest.fail if os.environ.get("CI") else pytest.skip
        give_up("`unshare` cannot make a network namespace here")

    def follow(guide):
        steps = guides.read_steps(guide)
        for fixture in guides.needs(steps):
            request.getfixturevalue(fixture)
        guides.follow(steps, tmp_path)

    return follow


@pytest.mark.waits
@pytest.mark.parametrize("guide", guides.GUIDES, ids=lambda guide: guide.stem)
def test_guide(follow, guide):
    follow(guide)


def page(directory, *blocks):
    """A guide of these blocks, each of which begins with its language."""
    file = directory / "page.md"
    file.write_text("".join(f"```{block}\n```\n\n" for block in blocks))
    return file


@pytest.mark.parametrize(
    ("blocks", "complaint"),
    [
        (["sh\necho one", "text\ntwo"], "should print"),
        (["sh\necho one; echo two >&2", "text\none"], "should print"),
        (["sh\necho one; echo two", "text\no...o"], "should print"),
        (["sh\nfalse | cat\necho one", "text\none"], "ended the shell with status 1"),
        (["sh fails\necho one", "text\none"], "ended with status 0"),
        (["sh\nsleep 600 &", "text"], "leaves these running"),
        (["sh\necho one"], "shows no output"),
        (["sh\necho one", "text\none", "text\ntwo"], "page.md:9: this `text` block"),
        (["sh twice\necho one", "text\none"], "would not be checked"),
    ],
)
def test_a_wrong_guide_fails(follow, tmp_path, blocks, complaint):
    with pytest.raises(guides.GuideError, match=re.escape(complaint)):
        follow(page(tmp_path, *blocks))


def test_what_a_failed_guide_started_is_killed(follow, tmp_path):
    with pytest.raises(guides.GuideError, match="ended the shell"):
        follow(page(tmp_path, "sh\nsleep 600 &\necho $$ >../session\nfalse", "text"))
    session = int((tmp_path / "session").read_text())
    wait_for_value("what is running", lambda: guides.running_in_session(session), {})
