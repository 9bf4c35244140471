"""What mkdocstrings cannot read from the source: the options that `takes_options` fills in at run time."""

import inspect
import re
import textwrap
from pathlib import Path
from typing import Any

import griffe
from mkdocs.plugins import get_plugin_logger

_log = get_plugin_logger(__name__)
_SHARED_ENTRY = re.compile(r"^    (\w+(?:, \w+)+)(: .*(?:\n        .*)*)", re.MULTILINE)


class Reference(griffe.Extension):
    """Spells out each function's options, marks the examples as code, and misses no public name."""

    def on_function_instance(self, *, func: griffe.Function, **_: Any) -> None:
        if not any(each.callable_path.endswith(".takes_options") for each in func.decorators):
            return
        running = griffe.dynamic_import(func.path)
        own = [each for each in func.parameters if each.kind is not griffe.ParameterKind.var_keyword]
        options = list(inspect.signature(running).parameters.values())[len(own) :]
        func.parameters = griffe.Parameters(*own, *map(_parameter, options))
        # As "Args", the options are listed with their types and defaults.
        text = running.__doc__.replace("\nKeyword Args:\n", "\nArgs:\n")
        func.docstring.value = re.sub(r"(\nArgs:\n(?: .*\n)+)\nArgs:\n", r"\1", text)

    def on_object(self, *, obj: griffe.Object, **_: Any) -> None:
        if obj.docstring:
            text, prompt, example = obj.docstring.value.partition("\n\n>>>")
            examples = "\n\nExamples:\n" + textwrap.indent(f">>>{example}", "    ") if prompt else ""
            obj.docstring.value = _SHARED_ENTRY.sub(_one_for_each, text) + examples

    def on_package(self, *, pkg: griffe.Module, **_: Any) -> None:
        pages = "".join(page.read_text(encoding="utf-8") for page in Path(__file__).parent.rglob("*.md"))
        for module in (each for each in (pkg, *pkg.modules.values()) if f"::: {each.path}\n" in pages):
            for name in module.exports or ():
                if not module.members[str(name)].has_docstring:
                    _log.warning(f"{module.path}.{name} has no docstring, and would be left out")


def _one_for_each(entry: re.Match[str]) -> str:
    """An entry such as "low, high: The bounds." as one entry for each name."""
    return "\n".join(f"    {name}{entry[2]}" for name in entry[1].split(", "))


def _parameter(option: inspect.Parameter) -> griffe.Parameter:
    kind = re.sub(r"\b(\w+\.)+", "", inspect.formatannotation(option.annotation))
    kind = re.sub(r"^Optional\[(.*)\]$", r"\1 | None", kind)
    kind = re.sub(r"Literal\[(.*?)\]", lambda words: words[1].replace(",", " |"), kind)
    return griffe.Parameter(
        option.name, annotation=kind, kind=griffe.ParameterKind.keyword_only, default=repr(option.default)
    )
