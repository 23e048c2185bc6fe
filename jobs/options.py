"""A command's options, from flags, then FAIRCDA_* variables, then faircda.toml."""

import argparse
import difflib
import inspect
import os
import tomllib
import types
import typing
from collections.abc import Callable, Collection, Iterator, Sequence
from pathlib import Path
from typing import Any, Literal, NoReturn, TypeVar

from pydantic import ValidationError
from pydantic.fields import FieldInfo

from recsys.errors import InputError
from recsys.settings import FileOnly, HomeSettings, Positional, Secret, Settings

S = TypeVar("S", bound=Settings)

CONFIG = "faircda.toml"


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{self.prog}: {message}. See `{self.prog} --help`.")


def read_options(
    model: type[S], command: str, arguments: Sequence[str], all_keys: Callable[[], Collection[str]]
) -> S:
    """`all_keys` gives the settings of every command, since one faircda.toml serves them all."""
    flags = vars(_parser(model, command).parse_intermixed_args(arguments))
    config = flags.pop("config", None) or os.environ.get("FAIRCDA_CONFIG")
    values: dict[str, Any] = {}
    places: dict[str, str] = {}
    for name, field in model.model_fields.items():
        if flags.get(name) is not None:
            values[name], places[name] = flags[name], _flag(name, field)
        elif text := os.environ.get(variable := f"FAIRCDA_{name.upper()}"):
            values[name], places[name] = text.split(",") if _takes(field, list) else text, variable
    path = Path(config) if config else _find_config(values.get("home"))
    for name, value in _read_config(path, model, all_keys).items() if path else ():
        if name not in values:
            values[name], places[name] = value, f"{path}: {name}"
    try:
        return model.model_validate(values)
    except ValidationError as error:
        raise InputError(_explain(error, model, command, places)) from None


def _parser(model: type[Settings], command: str) -> argparse.ArgumentParser:
    fields = {
        name: field
        for name, field in model.model_fields.items()
        if Secret not in field.metadata and FileOnly not in field.metadata
    }
    needed = {
        name: field for name, field in fields.items() if field.is_required() or Positional in field.metadata
    }
    parser = _Parser(
        prog=f"faircda {command}",
        usage=" ".join(["%(prog)s", *(_usage(name, field) for name, field in needed.items()), "[options]"]),
        description=model.__doc__,
        epilog=f"Any option can also be set as a FAIRCDA_* variable, or as a key in {CONFIG}.",
        allow_abbrev=False,
    )
    # What must be given comes first, then the command's own options, then those that it shares.
    order = [*needed, *(name for base in model.__mro__ for name in inspect.get_annotations(base))]
    for name in dict.fromkeys(one for one in order if one in fields):
        _add_argument(parser, name, fields[name])
    parser.add_argument("--config", metavar="PATH", help=f"default: {CONFIG} here, or else in the home")
    return parser


def _add_argument(parser: argparse.ArgumentParser, name: str, field: FieldInfo) -> None:
    default, text = field.default, field.description or ""
    if not (field.is_required() or field.default_factory or default is None or default is False):
        text += f" (default: {','.join(map(str, default)) if isinstance(default, list) else default})"
    text = text.replace("%", "%%")
    if Positional in field.metadata:
        parser.add_argument(name, nargs="?", metavar=_metavar(name, field), help=text)
    elif _takes(field, bool):
        switch: Any = argparse.BooleanOptionalAction if default else "store_true"
        parser.add_argument(_flag(name, field), action=switch, default=None, help=text)
    else:
        action = "append" if _takes(field, list) else "store"
        parser.add_argument(_flag(name, field), action=action, metavar=_metavar(name, field), help=text)


def _usage(name: str, field: FieldInfo) -> str:
    metavar = _metavar(name, field)
    if Positional not in field.metadata:
        return f"{_flag(name, field)} {metavar}"
    return metavar if field.is_required() else f"[{metavar}]"


def _metavar(name: str, field: FieldInfo) -> str:
    choices = [c for t in _types(field) if typing.get_origin(t) is Literal for c in typing.get_args(t)]
    if choices or Positional in field.metadata:
        return "|".join(map(str, choices)) or name.upper()
    return next(
        (word for kind, word in ((Path, "PATH"), (int, "N"), (float, "X")) if _takes(field, kind)), "VALUE"
    )


def _flag(name: str, field: FieldInfo) -> str:
    return name.upper() if Positional in field.metadata else "--" + name.replace("_", "-")


def _types(field: FieldInfo) -> Iterator[Any]:
    union = typing.get_origin(field.annotation) in (typing.Union, types.UnionType)
    yield from typing.get_args(field.annotation) if union else (field.annotation,)


def _takes(field: FieldInfo, kind: type) -> bool:
    return any((typing.get_origin(one) or one) is kind for one in _types(field))


def _find_config(home: str | None) -> Path | None:
    folders = (Path(), Path(home or HomeSettings.model_fields["home"].default))
    return next((folder / CONFIG for folder in folders if (folder / CONFIG).is_file()), None)


def _read_config(
    path: Path, model: type[Settings], all_keys: Callable[[], Collection[str]]
) -> dict[str, Any]:
    try:
        document = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise InputError(f"{path}: cannot read the settings ({error}).") from None
    values = {}
    for key, value in document.items():
        if field := model.model_fields.get(name := key.replace("-", "_")):
            # Relative to the file, so that the same settings work from any directory.
            is_path = _takes(field, Path) and isinstance(value, str)
            values[name] = path.parent / Path(value).expanduser() if is_path else value
        elif name not in all_keys():
            close = difflib.get_close_matches(name, list(all_keys()), n=1)
            remedy = f"Did you mean {close[0]!r}?" if close else "Remove it."
            raise InputError(f"{path}: unknown key {key!r}. {remedy}")
    return values


def _explain(error: ValidationError, model: type[Settings], command: str, places: dict[str, str]) -> str:
    first = error.errors()[0]
    reason = first["msg"].removeprefix("Value error, ").rstrip(".")
    if not first["loc"]:
        return f"faircda {command}: {reason}."
    name = str(first["loc"][0])
    field = model.model_fields[name]
    if first["type"] == "missing":
        return f"faircda {command} needs {_flag(name, field)}: {field.description}."
    value = "" if Secret in field.metadata else f" is {first['input']!r}"
    return f"{places.get(name, name)}{value}: {reason[0].lower()}{reason[1:]}."
