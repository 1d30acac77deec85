"""Every relative link in the manual leads to a file, and every anchor to a heading."""

import re
from collections import Counter
from urllib.parse import unquote, urlsplit

from harness.built import ROOT

PAGES = [ROOT / "README.md", ROOT / "compat-tests/README.md", *sorted(ROOT.glob("docs/**/*.md"))]


def prose(page):
    return re.sub(r"(?ms)^ *```.*?^ *```$", "", page.read_text())


def links(page):
    text = re.sub(r"`[^`\n]*`", "", prose(page))
    return re.findall(r"\]\(([^)\s]+)", text) + re.findall(r"(?m)^\[[^\]]+\]: +(\S+)", text)


def anchors(page):
    """As GitHub makes them: a heading that repeats gets a number."""
    seen = Counter()
    for heading in re.findall(r"(?m)^#+ +(.*)", prose(page)):
        words = re.sub(r"\]\([^)]*\)", "", heading).strip().lower()
        anchor = re.sub(r"[^\w -]", "", words).replace(" ", "-")
        yield f"{anchor}-{seen[anchor]}" if seen[anchor] else anchor
        seen[anchor] += 1


def target(page, link):
    path = unquote(urlsplit(link).path)
    return (page.parent / path).resolve() if path else page


def is_broken(page, link):
    if urlsplit(link).scheme:
        return False
    file, anchor = target(page, link), urlsplit(link).fragment
    return not file.exists() or bool(anchor and anchor not in anchors(file))


def test_every_link_resolves():
    found = [(page, link) for page in PAGES for link in links(page)]
    broken = [f"{page.relative_to(ROOT)}: {link}" for page, link in found if is_broken(page, link)]
    assert found
    assert not broken, "\n".join(broken)


def test_the_readme_lists_every_page():
    readme, _, *manual = PAGES
    assert set(manual) - {target(readme, link) for link in links(readme)} == set()


def test_broken_links_are_told_from_sound_ones(tmp_path):
    (tmp_path / "other.md").write_text(
        "# `[site]`, it's `a_b`\n## Twice\n## Twice\n```\n# no\n```\n"
    )
    sound = ["other.md", "other.md#site-its-a_b", "other.md#twice-1", "#top", "https://example.com"]
    broken = ["gone.md", "other.md#no", "other.md#twice-2", "#twice"]
    page = tmp_path / "page.md"
    page.write_text("# Top\n`[a](code)` " + " ".join(f"[`a`]({link})" for link in sound + broken))
    assert links(page) == sound + broken
    assert [link for link in links(page) if is_broken(page, link)] == broken
