"""`--help` in groups, the everyday flags first, for the commands that take a model's options."""

from typing import Any

from typer.core import TyperCommand

from tallygram.classify.catalogue import DEFAULT_MODEL

# The first group takes every flag that no other claims.
_EVERYDAY = "Everyday options"
_GROUPS = {
    "More about the columns": "features cross label_separator exact_labels decimal dates",
    "Reading files": "encoding sheet delimiter header header_rows split",
    "Few labels": "names corrections distil",
    "Held-out rows": "dev group time",
    "Large data, and repeating a run": "memory temp_dir threads seed",
}
_GROUP_OF = {name: title for title, names in _GROUPS.items() for name in names.split()}


def group_for(models: set[str]) -> str:
    """The group of an option that these kinds of model have."""
    if DEFAULT_MODEL in models:
        return _EVERYDAY
    if len(models) == 1:
        return f"Only for --model {min(models)}"
    return "For several of the other models"


class GroupedHelp(TyperCommand):
    def format_options(self, ctx: Any, formatter: Any) -> None:
        groups: dict[str, list[Any]] = {title: [] for title in ("Arguments", _EVERYDAY, *_GROUPS)}
        for flag in self.get_params(ctx):
            title = getattr(flag, "rich_help_panel", None) or _GROUP_OF.get(flag.name or "")
            title = "Arguments" if flag.param_type_name == "argument" else title or _EVERYDAY
            if record := flag.get_help_record(ctx):
                groups.setdefault(title, []).append(record)
        for title, records in groups.items():
            if records:
                with formatter.section(title):
                    formatter.write_dl(records)
