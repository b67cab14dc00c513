"""The manual is true: its commands print what it shows, and its reference pages leave nothing out.

`python -m tests.test_docs` rewrites the shown output from real runs.
"""

import json
import os
import re
import shutil
import subprocess
import sys
from importlib.resources import files
from pathlib import Path
from tempfile import TemporaryDirectory

import jsonschema
import pytest
from typer.main import get_command

from ppi_cli import limits
from ppi_cli.analysis.messages import MESSAGES
from ppi_cli.commands import build_app

ROOT = Path(__file__).parent.parent
DATA = ROOT / "sample_data"
WORKED = (
    "docs/rounds.md",
    "README.md",
    "docs/judge.md",
    "docs/coded-text.md",
    "docs/area.md",
    "docs/survey.md",
    "docs/classifier.md",
    "docs/shaping.md",
    "docs/leaderboard.md",
)
PAGES = sorted(
    str(path.relative_to(ROOT))
    for pattern in ("*.md", "docs/*.md", "sample_data/*.md")
    for path in ROOT.glob(pattern)
)
SCHEMA = json.loads(files("ppi_cli.output").joinpath("result.schema.json").read_text())

BLOCK = re.compile(r"^```(?P<kind>\w*)\n(?P<body>.*?)^```$", re.MULTILINE | re.DOTALL)
COMMAND = re.compile(r"^\$ (.*)$", re.MULTILINE)
SETUP = re.compile(r"(make (demo|test)|pip install|uv tool install)\b")
# Where a page's `make` block is saved.
MAKEFILE = "gate.mk"
LIMIT_ROWS = {
    "MAX_LEVELS": "Levels of a categorical covariate, or players",
    "MAX_TERMS": "Terms of a model",
    "MAX_COMPARED": "Classes of a label, or levels of `--between`",
    "MAX_GROUPS": "Groups and strata",
    "MAX_LABELED_ROWS": "Labeled rows",
    "MAX_HELD_BYTES": "Bytes of memory, as forecast from the labeled rows",
    "MAX_CLUSTER_NUMBERS": "(Terms + 4) × clusters, or × pairs of absorbed levels",
    "MAX_DOCUMENT_BYTES": "Bytes of a JSON document, an Arrow stream, or a Stata, SPSS or SAS file",
    "MAX_DOCUMENT_MARKS": "Commas and braces in a JSON document",
    "MAX_LINE_BYTES": "Bytes in a line of text",
}


def read(page):
    return (ROOT / page).read_text(encoding="utf-8")


def printed(command, folder):
    """Both streams together, with none of the caller's display or make settings."""
    kept = {name: os.environ[name] for name in ("HOME", "TMPDIR", "LD_LIBRARY_PATH") if name in os.environ}
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    done = subprocess.run(
        ["bash", "-o", "pipefail", "-c", command],
        cwd=folder,
        env=kept | {"PATH": path, "PYTHONUTF8": "1"},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
    )
    assert done.returncode == 0, f"{command}\n{done.stdout}"
    return done.stdout


def with_real_output(text, folder):
    """The page, with the commands of its `console` blocks run in order in an empty folder."""
    shutil.copytree(DATA, folder / DATA.name)

    def rerun(block):
        if block["kind"] == "make":
            (folder / MAKEFILE).write_text(block["body"])
        if block["kind"] != "console":
            return block[0]
        runs = (f"$ {command}\n{printed(command, folder)}" for command in COMMAND.findall(block["body"]))
        return f"```console\n{''.join(runs)}```"

    return BLOCK.sub(rerun, text)


@pytest.mark.parametrize("page", WORKED)
def test_commands_print_what_the_page_shows(page, tmp_path):
    text = read(page)
    if any("jq " in command for command in COMMAND.findall(text)) and not shutil.which("jq"):
        pytest.skip("the page uses jq, which is not installed")
    assert text == with_real_output(text, tmp_path), "To rewrite the output: python -m tests.test_docs"


@pytest.mark.parametrize("page", WORKED)
def test_only_setup_commands_are_shown_without_being_run(page):
    for block in BLOCK.finditer(read(page)):
        if block["kind"] not in ("console", "make"):
            assert all(map(SETUP.match, block["body"].splitlines())), block[0]


def test_the_python_example_runs(monkeypatch, capsys):
    monkeypatch.chdir(ROOT)
    exec(BLOCK.search(read("docs/python.md"))["body"], {})
    assert "Gate: pass." in capsys.readouterr().out


def flags_of(command):
    names = (name for option in command.params for name in (*option.opts, *option.secondary_opts))
    return {name for name in names if name.startswith("-")}


def flags_in(text):
    return set(re.findall(r"(?<=[` ])--?[a-z][a-z-]*", text))


def test_the_reference_names_every_command_and_flag_and_no_other():
    text, root = read("docs/commands.md"), get_command(build_app())
    assert [name for name in root.commands if f"`{name}`" not in text] == []
    assert flags_in(text) == {"--help", "-h"}.union(*map(flags_of, (root, *root.commands.values())))
    planning = flags_in(text.partition("## Planning commands")[2])
    assert planning == set().union(
        *(flags_of(root.commands[name]) for name in ("sample", "allocate", "backtest"))
    )


def test_the_reference_names_every_warning_code_and_no_other():
    section = read("docs/output.md").partition("## Warnings")[2]
    assert set(re.findall(r"^\| `([a-z-]+)` \|", section, re.MULTILINE)) == {
        code.partition(":")[0] for code in MESSAGES
    }


def test_stated_limits_are_the_real_ones():
    section = read("docs/input.md").partition("## Limits")[2]
    stated = dict(re.findall(r"^\| (.+) \| ([\d,]+) \|$", section, re.MULTILINE))
    assert stated == {
        LIMIT_ROWS[name]: f"{value:,}" for name, value in vars(limits).items() if name.startswith("MAX_")
    }


@pytest.mark.parametrize(
    ("arguments", "keys"),
    [
        ("mean reference.csv pixel_counts.csv -y cover --strata map_class --count pixels", {"most_common"}),
        ("accuracy messages.csv -y spam --of filter,large_judge", {"confusion", "labels_saved"}),
        ("compare evals.csv -y human -p judge --between model --best lowest", {"means", "best", "ranks"}),
        (
            "ols posts.csv -y polite -p polite_llm -x hedge --by platform --joint-null intercept=0,hedge=0",
            {"covariance", "joint_test"},
        ),
    ],
)
def test_details_are_in_the_schema_and_the_reference(ppi, monkeypatch, arguments, keys):
    monkeypatch.chdir(DATA)
    result, text = ppi.result(*arguments.split()), read("docs/output.md")
    jsonschema.validate(result, SCHEMA)
    assert set(result["details"]) == keys
    named = {
        *result,
        *result["estimates"][0],
        *keys,
        *(name for key in keys for name in result["details"][key][0]),
    }
    assert [name for name in named if f"`{name}`" not in text] == []


def anchors(text):
    headings = re.findall(r"^#+ (.*)$", BLOCK.sub("", text), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    broken = []
    for link in re.findall(r"\]\((?!https?:)([^)\s]+)\)", BLOCK.sub("", read(page))):
        name, _, anchor = link.partition("#")
        target = (ROOT / page).parent / name if name else ROOT / page
        if not target.exists() or (anchor and anchor not in anchors(read(target))):
            broken.append(link)
    assert broken == []


def test_the_readme_lists_every_page():
    assert [
        page for page in PAGES if page.startswith("docs/") and f"]({page})" not in read("README.md")
    ] == []


if __name__ == "__main__":
    for worked in WORKED:
        with TemporaryDirectory() as scratch:
            (ROOT / worked).write_text(with_real_output(read(worked), Path(scratch)), encoding="utf-8")
