"""The code that the README and the manual show."""

import ast
import re
import shlex
from pathlib import Path

ROOT = Path(__file__).parents[2]
PAGES = ["README.md", *sorted(path.relative_to(ROOT).as_posix() for path in ROOT.glob("docs/**/*.md"))]


def read(page):
    return (ROOT / page).read_text(encoding="utf-8")


def section(page, heading):
    """The text from a heading, such as "## Traps", to the next one of its level or above."""
    level = heading.count("#")
    return re.split(rf"\n#{{2,{level}}} ", read(page).split(f"\n{heading}\n")[1])[0]


def blocks(text, *languages):
    fenced = re.findall(r"^```(\w*)\n(.*?)^```$", text, re.MULTILINE | re.DOTALL)
    return [code for language, code in fenced if language in languages]


def python_blocks(text):
    return blocks(text, "python", "py")


def run_python(text):
    """Run the Python blocks in turn, as one session would. Returns the names that they define."""
    names = {}
    for code in python_blocks(text):
        exec(code, names)
    return names


def commands(text):
    """The arguments of each `cytepool` command in the shell blocks."""
    lines = "".join(blocks(text, "sh")).replace("\\\n", "").splitlines()
    return [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("cytepool ")]


def column(text, index):
    """The code spans in one column of the tables."""
    cells = [line.split("|")[index + 1] for line in text.splitlines() if line.startswith("| `")]
    return [span for cell in cells for span in re.findall(r"`([^`]+)`", cell)]


def whole_calls(rows):
    """The rows of the porting tables, with each `..., name=value` put into the last whole call."""
    for row in rows:
        if not row.startswith("..."):
            whole = row
            yield row
            continue
        call = ast.parse(whole, mode="eval").body
        added = ast.parse(f"f({row})", mode="eval").body.keywords
        call.keywords = list({keyword.arg: keyword for keyword in [*call.keywords, *added]}.values())
        yield ast.unparse(call)
