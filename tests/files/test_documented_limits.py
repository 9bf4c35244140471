import re
from pathlib import Path

from cytepool import limits


def test_the_manual_states_every_limit():
    page = (Path(__file__).parents[2] / "docs" / "input-files.md").read_text(encoding="utf-8")
    rows = re.findall(r"^\| `([A-Z_]+)` \| ([0-9,]+) \|", page, flags=re.MULTILINE)
    stated = {name: int(value.replace(",", "")) for name, value in rows}
    assert stated == {name: value for name, value in vars(limits).items() if name.isupper()}
