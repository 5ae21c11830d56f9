"""The examples in the README and the manual run, and their links lead somewhere."""

import inspect
import re
import shlex
import subprocess
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest
import sklearn
from markdown_it import MarkdownIt

import deepshrink
from deepshrink.cli import app, main

ROOT = Path(__file__).parents[1]
DOCS = ROOT / "docs"
PAGES = [ROOT / "README.md", *sorted(DOCS.glob("**/*.md"))]
TUTORIAL = DOCS / "first-study.md"
NOT_RUN = "<!-- not run -->"

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)


def parsed(page):
    return MarkdownIt().enable("table").parse(page.read_text(encoding="utf-8"))


def examples(page):
    """Each fenced block's language, code and line number, unless it is marked as not run."""
    tokens = parsed(page)
    for before, token in zip([None, *tokens], tokens, strict=False):
        if token.type == "fence" and not (before and NOT_RUN in before.content):
            yield token.info, token.content, token.map[0] + 1


def shell_lines(code):
    return code.replace("\\\n", " ").splitlines()


def deepshrink_arguments(line):
    """What the line gives to our command, up to any pipe or redirection, if it calls it."""
    words = shlex.shlex(line, posix=True, punctuation_chars=True)
    words.whitespace_split = True
    arguments = None
    for word in words:
        if arguments is not None and set(word) <= set(words.punctuation_chars):
            break
        if arguments is not None:
            arguments.append(word)
        elif word == "deepshrink":
            arguments = []
    return arguments


def wording(text):
    """Figures differ a little between machines, and terminals wrap lines."""
    return re.sub(r"\d[\d.]*\d|\d", "#", " ".join(text.split()))


@each_page
def test_the_examples_run(page, tmp_path, monkeypatch, capsys):
    """Commands are only parsed, as their files do not exist. The tutorial makes its own."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "1")  # starting workers outlasts the examples
    names, printed = {"__name__": "example"}, ""
    with sklearn.config_context():
        for language, code, line_number in examples(page):
            if language == "python":
                exec(compile("\n" * line_number + code, page, "exec"), names)
            elif language == "sh" and page == TUTORIAL:
                for line in shell_lines(code):
                    run_line(line)
                printed = "".join(capsys.readouterr())
            elif language == "sh":
                for arguments in filter(None, map(deepshrink_arguments, shell_lines(code))):
                    app.parse_args(arguments, exit_on_error=False)
            elif language == "text" and page == TUTORIAL:
                for line in code.splitlines():
                    assert wording(line) in wording(printed), f"It prints:\n{printed}"


def run_line(line):
    if arguments := deepshrink_arguments(line):
        assert main(arguments) == 0, line
    else:
        subprocess.run(line, shell=True, check=True)


@each_page
def test_no_command_hides_in_an_indented_block(page):
    indented = [token.content for token in parsed(page) if token.type == "code_block"]
    assert not [code for code in indented if code.startswith("deepshrink ")], "Fence it as sh."


def links(page):
    inline = [child for token in parsed(page) for child in token.children or ()]
    targets = [child.attrs.get("href") or child.attrs.get("src") for child in inline]
    targets += re.findall(r'<img src="(.*?)"', page.read_text(encoding="utf-8"))
    return [link for link in map(urlsplit, filter(None, targets)) if not link.scheme]


def anchors(page):
    """As code hosts and the built manual make them from the headings."""
    tokens = parsed(page)
    headings = (tokens[k + 1].content for k, t in enumerate(tokens) if t.type == "heading_open")
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@each_page
def test_the_links_lead_somewhere(page):
    def leads_somewhere(link):
        target = page.parent / unquote(link.path) if link.path else page
        return target.exists() and (not link.fragment or unquote(link.fragment) in anchors(target))

    assert not [link.geturl() for link in links(page) if not leads_somewhere(link)]


def test_the_index_lists_every_page():
    listed = {DOCS / link.path for link in links(DOCS / "index.md")}
    assert listed == set(PAGES) - {ROOT / "README.md", DOCS / "index.md"}


def test_the_reference_lists_every_public_name_and_command():
    text = (DOCS / "reference.md").read_text(encoding="utf-8")
    first_cells = " ".join(re.findall(r"^\| (`.*?) \|", text, re.MULTILINE))
    assert set(re.findall(r"`(\w+)`", first_cells)) == set(deepshrink.__all__)
    commands = {name for name in app if not name.startswith("-")}
    assert set(re.findall(r"`deepshrink (\w+)`", first_cells)) == commands


@pytest.mark.parametrize("name", deepshrink.__all__)
def test_a_public_name_has_a_docstring_with_an_example(name):
    """The examples themselves run as doctests."""
    assert "Examples\n--------\n>>> " in inspect.cleandoc(getattr(deepshrink, name).__doc__)
