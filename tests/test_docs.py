"""The README and the manual: examples run and print what is shown, and nothing is left out."""

import contextlib
import inspect
import io
import re
import shlex
import shutil
from pathlib import Path

import pytest

import leastwise as lw
from leastwise.cli.commands import commands

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(
    r"(?:<!-- (?P<note>[^\n]*) -->\n)?```(?P<kind>\w+)\n(?P<code>.*?)```\n"
    r"(?:\n```text\n(?P<shown>.*?)```\n)?",
    re.DOTALL,
)


def commands_in(block):
    lines = block["code"].replace("\\\n", "").splitlines() if block["kind"] == "sh" else []
    return [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("leastwise ")]


# One example of each command gets a new process, in which nothing has been imported for it.
AFRESH = {
    words[0]: words
    for page in PAGES
    for block in BLOCK.finditer(page.read_text(encoding="utf-8"))
    if block["note"] is None
    for words in commands_in(block)
}


def assert_shows(printed, shown):
    """`...` on a line of its own stands for any lines."""
    pattern = ".*".join(
        re.escape(part.strip()) for part in re.split(r"^\.\.\.$", shown, flags=re.M)
    )
    assert re.search(pattern, printed, re.DOTALL), printed


@pytest.mark.filterwarnings("ignore::leastwise.LeastwiseWarning")
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples(page, run, penguins, tmp_path, monkeypatch):
    shutil.copy(penguins, tmp_path)
    monkeypatch.chdir(tmp_path)
    namespace = {"__name__": "manual"}
    for block in BLOCK.finditer(page.read_text(encoding="utf-8")):
        if block["note"] is not None:
            continue
        printed = io.StringIO()
        if block["kind"] == "python":
            with contextlib.redirect_stdout(printed):
                exec(compile(block["code"], page.name, "exec"), namespace)
        for words in commands_in(block):
            done = run(*words, afresh=words in AFRESH.values())
            printed.write(done.stderr + done.stdout)
        if block["shown"]:
            assert_shows(printed.getvalue(), block["shown"])


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`]*`", "", page.read_text(encoding="utf-8"), flags=re.DOTALL)
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


def test_the_reference_has_every_public_name_and_argument():
    words = set(re.findall(r"\w+", (ROOT / "docs/reference.md").read_text(encoding="utf-8")))
    members = {name: it for name, it in vars(lw.Model).items() if not name.startswith("_")}
    for name, thing in (members | {name: getattr(lw, name) for name in lw.__all__}).items():
        assert name in words
        if inspect.isfunction(thing) or thing in (lw.GD, lw.SGD):
            assert set(inspect.signature(thing).parameters) - {"self"} <= words, name


def test_the_manual_has_every_flag():
    text = "".join(
        (ROOT / "docs" / name).read_text("utf-8") for name in ("command-line.md", "data.md")
    )
    for command in commands.commands.values():
        flags = [flag for one in command.params for flag in one.opts + one.secondary_opts]
        assert not [flag for flag in flags if flag.startswith("-") and f"`{flag}`" not in text]
