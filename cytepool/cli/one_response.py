"""The command for a model of one response."""

import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Option

import cytepool
from cytepool.cli.application import reader_may_leave, working
from cytepool.cli.arguments import Decimal, Output, RowNames
from cytepool.cli.output import Findings, Plots, draw_plots, require_usable, write_findings
from cytepool.cli.questions import require_pairs_for_by
from cytepool.errors import NO_GLMER, InputError
from cytepool.options import LmerOptions

if TYPE_CHECKING:
    import pandas as pd

    from cytepool.results import LinearMixedModel


@dataclass(frozen=True, kw_only=True)
class Measurements:
    """The table and its model."""

    table: Annotated[
        Path,
        Argument(
            metavar="TABLE",
            help="A table with a row for each measurement. It may be CSV, TSV, Excel or .rds.",
        ),
    ]
    formula: Annotated[
        str,
        Option(
            "--formula",
            metavar="FORMULA",
            help="The model, in R's notation, such as 'log(il6) ~ group * time + (1|donor)'.",
        ),
    ]
    sheet: Annotated[
        str | None,
        Option(metavar="NAME", help="The sheet of TABLE in a workbook, or its object in an .rda file."),
    ] = None
    decimal: Annotated[
        Decimal | None, Option(help="The decimal mark of TABLE, if its numbers could be read in two ways.")
    ] = None
    row_names: RowNames = None


@dataclass(frozen=True, kw_only=True)
class Questions:
    """The tables that are wanted beside the summary."""

    type: Annotated[
        int,
        Option(
            "--type",
            min=1,
            max=3,
            metavar="1|2|3",
            help="The type of the ANOVA table. Type 3 tests each term after all the others, 2 after "
            "those that do not contain it, and 1 after those before it.",
        ),
    ] = 3
    pairs: Annotated[
        str | None,
        Option(
            metavar="COLUMN",
            help="Also give the model's mean at each level of this column, and compare the levels in pairs "
            "with Tukey's adjustment.",
        ),
    ] = None
    by: Annotated[
        list[str] | None,
        Option(
            metavar="COLUMN", help="Give the means and pairs of --pairs within each level of this column."
        ),
    ] = None
    confint: Annotated[
        Literal["profile", "wald", "boot"] | None,
        Option(
            help="Also give 95% confidence intervals, from the profile likelihood, the standard errors "
            "(wald) or a bootstrap. The bootstrap always has the same seed."
        ),
    ] = None

    def __post_init__(self) -> None:
        require_pairs_for_by(self.pairs, self.by)

    def answers(self, model: "LinearMixedModel") -> "dict[str, tuple[str, pd.DataFrame]]":
        """Each table with its heading, by the name of its file."""
        heading = f"Type {'I' * self.type} Analysis of Variance Table"
        found = {"anova": (heading, model.anova(self.type).rename_axis("term"))}
        if self.pairs is not None:
            means = model.marginal_means(self.pairs, by=self.by)
            found["means"] = "Marginal means", means.set_index(means.columns[0])
            found["pairs"] = (
                "Pairs, with Tukey's adjustment",
                model.pairs(self.pairs, by=self.by).set_index("contrast"),
            )
        if self.confint:
            limits = model.confint(method=self.confint, seed=0, signames=False).dropna(how="all")
            found["confint"] = f"Confidence intervals ({self.confint})", limits.rename_axis("parameter")
        return found


def lmer(inputs: Measurements, questions: Questions, output: Output, options: LmerOptions) -> None:
    """Fit a mixed model to one response, and print its summary and ANOVA table.

    The errors are taken to be normal: there is no glmer for binary outcomes or counts.
    """
    require_usable(output, [inputs.table])
    with working(quiet=output.quiet):
        from cytepool.files import read_measurements
        from cytepool.files.labels import NOTES
        from cytepool.formula import parse_response_formula
        from cytepool.formula.syntax import names_in
        from cytepool.results.response_summary import as_text, summary_text

        numbers = names_in([parse_response_formula(inputs.formula).response])
        data = read_measurements(
            inputs.table,
            numbers=numbers,
            sheet=inputs.sheet,
            decimal=inputs.decimal,
            row_names=inputs.row_names,
        )
        model = cytepool.lmer(inputs.formula, data, **options)
        answers = questions.answers(model)
    tables = summary_text(
        (f"{heading}:", as_text(table).rename_axis(None)) for heading, table in answers.values()
    )
    text = "\n\n".join([model.summary(), tables, *(f"Note: {note}" for note in data.attrs.get(NOTES, ()))])
    if output.out is None:
        with reader_may_leave(sys.stdout):
            print(text)
    else:
        write_findings(
            _findings(model, text, {name: table for name, (_, table) in answers.items()}, questions),
            output,
            [inputs.table],
        )


def _findings(
    model: "LinearMixedModel", text: str, tables: "dict[str, pd.DataFrame]", questions: Questions
) -> Findings:
    from cytepool.files.writers import table_content

    tables = tables | {
        "variance_components": model.variance_components.set_index("grp"),
        "random_effects": model.random_effects.set_index("grpvar"),
    }
    contents = {f"{name}.tsv": table_content(table, Path(f"{name}.tsv")) for name, table in tables.items()}
    return Findings(
        model.coefficients.rename_axis("coefficient"),
        text,
        {"options": {"function": "lmer", "formula": model.formula, **model.options}},
        model.dropped.set_index("kind"),
        lambda folder: draw_plots(_plots(model, questions), folder),
        lambda: contents,
    )


def _plots(model: "LinearMixedModel", questions: Questions) -> Plots:
    from cytepool import plots

    found: dict[str, Callable[..., object]] = {
        "residuals": partial(plots.residuals, model),
        "residual-quantiles": partial(plots.residual_quantiles, model),
    }
    effects = model.random_effects[["grpvar", "term"]].drop_duplicates().itertuples(index=False)
    for number, (group, term) in enumerate(effects, 1):
        found[f"random-effects-{number}"] = partial(plots.random_effects, model, group, term)
    if questions.pairs is not None and len(by := questions.by or []) <= 1:
        found["marginal-means"] = partial(
            plots.marginal_means, model, questions.pairs, by=by[0] if by else None
        )
    return found


def glmer() -> None:
    """Says that there is no such command."""
    raise InputError(NO_GLMER)
