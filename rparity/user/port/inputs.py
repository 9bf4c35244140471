"""Tables on disk: those that the script read, and those that are written to inputs/ for it."""

import csv
import io
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from rparity.analyses.calls.tables import texts
from rparity.analyses.calls.values import is_labelled, r_labels
from rparity.user.port.layout import identifier, literal
from rparity.user.port.matching import is_numeric

_NAME_COLUMNS = 3
"""The names of the rows are looked for in this many columns of a file."""


def _call(function: str, path: str, options: dict[str, Any]) -> str:
    spelled = (
        f"{name}={'{0: str}' if name == 'dtype' and value is None else value}"
        for name, value in options.items()
    )
    return f"pd.{function}({', '.join([path, *spelled])})"


def _is_misread(vector: Any) -> bool:
    """Whether pandas would take some text for numbers or logicals."""
    known = pd.Series(pd.unique(texts(vector[pd.notna(vector)])))
    return bool(
        (pd.to_numeric(known, errors="coerce").notna() | known.str.lower().isin(["true", "false"])).all()
    )


def _has_word_for_missing(vector: Any) -> bool:
    short = [each for each in pd.unique(texts(vector[pd.notna(vector)])) if len(each) < 9]
    return bool(short) and pd.read_csv(
        io.StringIO(pd.Series(short).to_csv(index=False)), dtype=str
    ).isna().any(axis=None)


@dataclass(eq=False)
class InputFolder:
    """inputs/, as it is being written."""

    path: Path
    taken: set[str] = field(default_factory=set)

    def write(self, wanted: str, table: pd.DataFrame) -> tuple[Path, str]:
        """Write a table under a name that is still free. Returns the file, and the code that reads it."""
        stem, number = identifier(wanted).rstrip("_"), 1
        while (name := stem + f"_{number}" * (number > 1) + ".csv").lower() in self.taken:
            number += 1
        self.taken.add(name.lower())
        self.path.mkdir(exist_ok=True)
        table = _with_whole_numbers(table.set_axis(_distinct(table.columns), axis=1))
        has_names = is_labelled(table.index)
        label = "name" + "_" * (1 + max(map(len, table.columns), default=0)) * ("name" in table.columns)
        table.to_csv(
            self.path / name, index=has_names, index_label=label, lineterminator="\n", quoting=_quoting(table)
        )
        words = {label: table.index} if has_names else {}
        words |= {key: column.array for key, column in table.items() if not is_numeric(column)}
        options: dict[str, Any] = {"index_col": 0} if has_names else {}
        if misread := [key for key, each in words.items() if not _reads_as_level(each) and _is_misread(each)]:
            options["dtype"] = "{" + ", ".join(f"{literal(key)}: str" for key in misread) + "}"
        if any(map(_has_word_for_missing, words.values())):
            options["keep_default_na"] = False
            if len(gaps := table.columns[table.isna().any()]):
                options["na_values"] = literal({key: [""] for key in gaps})
        return self.path / name, _call("read_csv", f"INPUTS / {literal(name)}", options)


def _quoting(table: pd.DataFrame) -> Any:
    """Python's csv leaves a lone carriage return unquoted."""
    words = [table.index, table.columns, *(each for _, each in table.items() if not is_numeric(each))]
    return (
        csv.QUOTE_NONNUMERIC if any("\r" in "".join(map(str, each)) for each in words) else csv.QUOTE_MINIMAL
    )


def _reads_as_level(vector: Any) -> bool:
    """Levels such as 1, 2 and 3 may be read as numbers, since they are spelled the same again."""
    levels = getattr(vector.dtype, "categories", None)
    return levels is not None and all(re.fullmatch(r"0|[1-9]\d{0,8}", str(level)) for level in levels)


def _distinct(columns: pd.Index) -> list[str]:
    names = r_labels(columns).tolist()
    is_fit = columns.is_unique and all(name.strip() for name in names)
    return names if is_fit else [f"{name} {number}".strip() for number, name in enumerate(names, start=1)]


def _with_whole_numbers(table: pd.DataFrame) -> pd.DataFrame:
    if not (table.dtypes == "float64").all():
        return table
    values = table.to_numpy()
    return table.astype(np.int64) if ((values == np.rint(values)) & (np.abs(values) < 1e15)).all() else table


@dataclass(eq=False)
class ScriptFile:
    """A table that the script read, as pandas reads it.

    Attributes:
        function: The function of pandas that does.
        options: Its options, as code.
    """

    path: Path
    function: str
    options: dict[str, Any]
    table: pd.DataFrame

    @classmethod
    def read(cls, path: Path) -> "ScriptFile | None":
        """None if the file is gone, or is not a plain table."""
        try:
            if path.suffix.lower() == ".xlsx":
                return cls(path, "read_excel", {}, pd.read_excel(path))
            first = pd.read_csv(path, sep="\0", header=None, nrows=5, quoting=csv.QUOTE_NONE, dtype=str)[0]
            options: dict[str, Any] = (
                {"skiprows": n} if (n := int(first.str.startswith("#").cumprod().sum())) else {}
            )
            if (
                separator := max(
                    ",\t; ",
                    key=lambda each: (each != " " and each in first.iloc[-1], first.iloc[-1].count(each)),
                )
            ) != ",":
                options["sep"] = r"\s+" if separator == " " else separator
            table = pd.read_csv(path, low_memory=False, **options)
        except Exception:  # Whatever is wrong with it, R's values then go into inputs/.
            return None
        return cls(path, "read_csv", {name: literal(each) for name, each in options.items()}, table)

    def views(self, labels: pd.Index, folder: Path) -> Iterator[tuple[str, pd.DataFrame]]:
        """The code that reads the file, and its table: with `labels` among its row names, and without."""
        path = f"HERE / {literal(Path(os.path.relpath(self.path, folder)).as_posix())}"
        if is_labelled(self.table.index):  # Its header is one name short, as write.table leaves it.
            as_text: dict[str, Any] = (
                {} if self.table.index.dtype == object else {"index_col": 0, "dtype": None}
            )
            yield (
                _call(self.function, path, self.options | as_text),
                self.table.set_axis(texts(self.table.index)),
            )
            return
        for place in range(min(_NAME_COLUMNS, self.table.shape[1]) if is_labelled(labels) else 0):
            column = self.table.iloc[:, place]
            if labels[0] in (names := pd.Index(texts(column))):
                as_text = {"dtype": f"{{{place}: str}}"} if is_numeric(column) else {}
                code = _call(self.function, path, self.options | {"index_col": place} | as_text)
                yield code, self.table.drop(columns=column.name).set_axis(names)
        yield _call(self.function, path, self.options), self.table
