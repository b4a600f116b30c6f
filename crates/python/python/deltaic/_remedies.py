"""The library's remedies, as keyword arguments."""

from dataclasses import fields

from deltaic import _options
from deltaic._arguments import Changelog

# A keyword is named as the Rust method is, and takes a variant's name in lower case, but for these.
_EXCEPTIONS = {
    ("evolve", "true"): 'schema_mode="merge"',
    ("date_order", "DateOrder::DayFirst"): "Source(day_first=True)",
    ("date_order", "DateOrder::MonthFirst"): "Source(day_first=False)",
    ("decimal_mark", "DecimalMark::Comma"): "Source(decimal_comma=True)",
    ("decimal_mark", "DecimalMark::Point"): "Source(decimal_comma=False)",
    ("epoch_unit_of", ".."): "Source(epoch_unit={column: unit})",
    ("kafka", ".."): "Kafka(config=...)",
    ("registry", ".."): "Kafka(registry=...)",
    ("mode", "WriteMode::OverwriteSchema"): 'schema_mode="overwrite"',
}
_VALUES = {"": "True", "true": "True", "false": "False", "..": "..."}


def keyword(name: str, argument: str) -> str:
    if exception := _EXCEPTIONS.get((name, argument)):
        return exception
    if name == "option":
        key, _, setting = (part.strip() for part in argument.partition(","))
        return f"storage_options={{{key}: {_VALUES.get(setting, setting)}}}"
    value = _VALUES.get(argument, argument)
    kind, _, variant = argument.rpartition("::")
    if kind.isidentifier():
        value = f'"{variant.lower()}"'
    if name in _options.NAMES:
        return f"Source({name}={value})"
    if any(option.name == name for option in fields(Changelog)):
        return f"Changelog({name}={value})"
    return f"{name}={value}"
