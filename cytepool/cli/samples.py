"""The command that looks at the samples."""

import cytepool
from cytepool.cli.arguments import Inputs, Output
from cytepool.cli.output import Report, require_usable, write_report
from cytepool.cli.waiting import working
from cytepool.options import InspectionOptions


def inspect_samples(inputs: Inputs, output: Output, options: InspectionOptions) -> None:
    """Look at the samples: library sizes, principal components and outliers."""
    require_usable(output, inputs.paths)
    with working(quiet=output.quiet):
        data, samples = inputs.load(options)
        result = cytepool.inspect_samples(data, **options | {"samples": samples})
    write_report(Report(result, result.table().rename_axis("sample"), {}, [], {}), output, inputs.paths)
