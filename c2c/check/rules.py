"""Reading structprof.toml."""

import codecs
import os
import tomllib
from collections.abc import Collection
from typing import Annotated, Any, Literal

import msgspec

from structprof.c2c.check.duties import Rule
from structprof.errors import StructprofError
from structprof.layout.binaries.files import map_file
from structprof.layout.selection import unknown

FILE_NAME = "structprof.toml"

_Count = Annotated[int, msgspec.Meta(ge=1, lt=1 << 62)]
_Fields = Annotated[list[str], msgspec.Meta(min_length=2)]


class RulesError(StructprofError):
    def __init__(self, path: str, problem: str) -> None:
        super().__init__(f"{path}: {problem}")


class TypeRules(msgspec.Struct):
    max_size: _Count | None = None
    max_cachelines: _Count | None = None
    align: Literal[1, 2, 4, 8, 16, 32, 64, 128, 256] = 1
    apart: list[_Fields] = []
    together: list[_Fields] = []
    frozen: bool = False


class Waiver(msgspec.Struct):
    type: str = ""
    variable: str = ""
    reason: str = ""
    rule: Rule | None = None
    fields: list[str] = []


class Settings(msgspec.Struct):
    profile: str | None = None
    snapshot: str | None = None
    cacheline_size: Literal[32, 64, 128, 256] | None = None
    types: dict[str, TypeRules] = {}
    exceptions: list[Waiver] = []


class Rules(Settings):
    path: str = FILE_NAME

    def beside(self, name: str | None) -> str | None:
        """A path in the file counts from the file's own folder."""
        return name and os.path.normpath(os.path.join(os.path.dirname(self.path), name))


def read_rules(path: str) -> Rules:
    try:
        content = tomllib.loads(_text(path) + "\n")  # so that an error on the last line names it
    except (ValueError, RecursionError) as error:
        raise RulesError(path, f"not valid TOML: {error}") from None
    _check_keys(path, content, Settings.__struct_fields__, "")
    types, exceptions = content.get("types"), content.get("exceptions")
    for name, table in types.items() if isinstance(types, dict) else ():
        _check_keys(path, table, TypeRules.__struct_fields__, f"in the rules for {name}, ")
        _convert(path, table, TypeRules, f"in the rules for {name}, ")
    for number, table in enumerate(exceptions if isinstance(exceptions, list) else (), 1):
        _check_waiver(path, table, f"in exception {number}, ")
    rules: Rules = _convert(path, content | {"path": path}, Rules, "")
    if "\0" in f"{rules.profile}{rules.snapshot}":
        raise RulesError(path, "a path holds a NUL; remove it")
    return rules


def _text(path: str) -> str:
    """Editors on Windows add a byte order mark, and PowerShell writes UTF-16."""
    data = bytes(map_file(path))
    is_wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        return data.decode("utf-16" if is_wide else "utf-8-sig")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise RulesError(path, f"line {line} is not UTF-8; save the file as UTF-8") from None


def _check_waiver(path: str, table: object, where: str) -> None:
    _check_keys(path, table, Waiver.__struct_fields__, where)
    rule = table.get("rule") if isinstance(table, dict) else None
    if isinstance(rule, str) and rule not in list(Rule):
        raise RulesError(path, where + with_choices("rule", rule, list(Rule)))
    waiver = _convert(path, table, Waiver, where)
    if bool(waiver.type) == bool(waiver.variable):
        raise RulesError(path, f"{where}name either a type or a variable")
    if not waiver.reason.strip():
        raise RulesError(path, f'{where}say why: add reason = "..."')


def _check_keys(path: str, table: object, known: Collection[str], where: str) -> None:
    for key in table if isinstance(table, dict) else ():
        if key not in known:
            raise RulesError(path, where + with_choices("key", key, known))


def with_choices(what: str, name: str, known: Collection[str]) -> str:
    """That a name is unknown, with the nearest ones or else a few of all."""
    message = unknown(what, name, known)
    if message.endswith("?") or not known:
        return message
    return f"{message}; choose from {', '.join(list(known)[:12])}{', ...' * (len(known) > 12)}"


def _convert(path: str, content: object, form: type, where: str) -> Any:
    try:
        return msgspec.convert(content, form)
    except msgspec.ValidationError as error:
        problem = str(error).replace("`$.", "`").replace("`object`", "a table")
        raise RulesError(path, f"{where}{problem[0].lower()}{problem[1:]}") from None
