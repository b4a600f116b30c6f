"""A pyarrow filter as SQL, by way of Substrait, which is the one form that pyarrow will tell it in.

The numbers are those of the fields in Substrait's `algebra.proto` and `extended_expression.proto`.
"""

import datetime
import math
import struct
from dataclasses import dataclass, field
from decimal import Context, Decimal
from typing import Any

import pyarrow as pa

Message = dict[int, list[Any]]

COMPARISONS = {"equal": "=", "not_equal": "<>", "lt": "<", "lte": "<=", "gt": ">", "gte": ">="}
NULL_TESTS = {"is_null": "IS NULL", "is_not_null": "IS NOT NULL"}
EPOCH = datetime.datetime(1970, 1, 1)


def _varint(data: bytes, at: int) -> tuple[int, int]:
    value = shift = 0
    while True:
        value |= (data[at] & 0x7F) << shift
        at, shift = at + 1, shift + 7
        if data[at - 1] < 0x80:
            return value, at


def _parse(data: bytes) -> Message:
    """The fields of a Protobuf message: signed integers, or bytes."""
    message: Message = {}
    at = 0
    while at < len(data):
        tag, at = _varint(data, at)
        value: int | bytes
        if tag & 7 == 0:
            value, at = _varint(data, at)
            value -= (value >> 63) << 64
        else:
            length, at = _varint(data, at) if tag & 7 == 2 else (8 if tag & 7 == 1 else 4, at)
            value, at = data[at : at + length], at + length
        message.setdefault(tag >> 3, []).append(value)
    return message


def _within(message: Message, *path: int) -> Message:
    for number in path:
        message = _parse(message.get(number, [b""])[0])
    return message


def _number(message: Message, number: int) -> int:
    return int(message.get(number, [0])[0])


@dataclass
class Translation:
    """SQL that is true of every row that the filter keeps, if any is known."""

    sql: str | None = None
    # It is true of no other row.
    is_exact: bool = True
    _columns: list[pa.Field] = field(default_factory=list)
    _functions: dict[int, str] = field(default_factory=dict)

    @classmethod
    def of(cls, filter: Any, schema: pa.Schema) -> "Translation":
        columns = [column for column in schema if not pa.types.is_nested(column.type)]
        try:
            whole = _parse(bytes(filter.to_substrait(pa.schema(columns))))
        except (pa.ArrowException, ImportError):
            return cls(is_exact=False)
        translation = cls(_columns=columns)
        for declared in whole.get(2, []):
            function = _within(_parse(declared), 3)
            name = function.get(3, [b""])[0].decode()
            translation._functions[_number(function, 2)] = name.partition(":")[0]
        translation.sql = translation._condition(_within(whole, 3, 1))
        return translation

    def _condition(self, node: Message) -> str | None:
        sql = self._translate(node)
        self.is_exact &= sql is not None
        return sql

    def _translate(self, node: Message) -> str | None:
        if 8 in node:
            choice = _within(node, 8)
            column = self._column(_within(choice, 1))
            options = [column and _literal(_parse(own), column) for own in choice.get(2, [])]
            known = [option for option in options if option]
            # Arrow's sets tell -0.0 from 0.0.
            self.is_exact &= not (column and pa.types.is_floating(column.type))
            is_known = column and known and known == options
            return f"{_name(column)} IN ({', '.join(known)})" if is_known else None
        if 3 not in node:
            return None
        call = _within(node, 3)
        function = self._functions.get(_number(call, 1), "")
        arguments = [_within(_parse(argument), 3) for argument in call.get(4, [])]
        if function in ("and", "or"):
            sides = [self._condition(side) for side in arguments]
            known = [side for side in sides if side]
            if not known or (function == "or" and known != sides):
                return None
            return "(" + f" {function} ".join(known) + ")"
        if function not in COMPARISONS and function not in NULL_TESTS:
            return None
        if (column := self._column(arguments[0])) is None:
            return None
        if function in NULL_TESTS:
            return f"{_name(column)} {NULL_TESTS[function]}"
        # SQL has NaN above every number, and Arrow has it nowhere.
        self.is_exact &= not pa.types.is_floating(column.type)
        value = _literal(arguments[1], column)
        return value and f"{_name(column)} {COMPARISONS[function]} {value}"

    def _column(self, node: Message) -> pa.Field | None:
        """The column that `node` is, perhaps cast to a type that holds all its values."""
        if 2 in node:
            return self._columns[_number(_within(node, 2, 1, 2), 1)]
        column = self._column(_within(node, 11, 2)) if 11 in node else None
        if column is None:
            return None
        target = _within(node, 11, 1)
        if pa.types.is_signed_integer(column.type) and 7 in target:
            return column
        if pa.types.is_decimal(column.type) and 24 in target:
            scale, digits = (_number(_within(target, 24), number) for number in (1, 2))
            own = column.type
            if scale >= own.scale and digits - scale >= own.precision - own.scale:
                return column
        return None


def _name(column: pa.Field) -> str:
    return "`" + str(column.name).replace("`", "``") + "`"


def _literal(node: Message, column: pa.Field) -> str | None:
    """Only for a value of the column's own kind, where both engines surely compare alike."""
    literal, kind = _within(node, 1), column.type
    if not literal:
        return None
    number, (value, *_) = next(iter(literal.items()))
    try:
        if number == 1 and pa.types.is_boolean(kind):
            return str(bool(value))
        if number in (2, 3, 5, 7) and pa.types.is_integer(kind):
            return str(value)
        if number == 11 and pa.types.is_float64(kind):
            (double,) = struct.unpack("<d", value)
            return f"CAST('{double!r}' AS DOUBLE)" if math.isfinite(double) else None
        if number == 12 and pa.types.is_string(kind):
            return "'" + str(value.decode()).replace("\\", "\\\\").replace("'", "\\'") + "'"
        if number == 16 and pa.types.is_date32(kind):
            return f"DATE '{EPOCH.date() + datetime.timedelta(days=value)}'"
        if number == 24 and pa.types.is_decimal(kind):
            parts = _parse(value)
            unscaled = Decimal(int.from_bytes(parts[1][0], "little", signed=True))
            return f"{unscaled.scaleb(-_number(parts, 3), Context(prec=40)):f}BD"
        if number in (34, 35) and pa.types.is_timestamp(kind) and _number(_parse(value), 1) == 6:
            time = EPOCH + datetime.timedelta(microseconds=_number(_parse(value), 2))
            return f"CAST('{time.isoformat()}' AS {'TIMESTAMP' if kind.tz else 'TIMESTAMP_NTZ'})"
    except OverflowError:
        pass
    return None
