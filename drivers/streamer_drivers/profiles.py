"""Reads the TOML files that describe cameras."""

import tomllib
from pathlib import Path
from typing import TypeVar

import pydantic

from streamer.core.errors import UsageError


class Table(pydantic.BaseModel, extra="forbid", frozen=True, allow_inf_nan=False):
    pass


T = TypeVar("T", bound=Table)


def read_profile(path: Path, kind: type[T], version: int) -> T:
    try:
        table = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise UsageError(f"Cannot read the profile {path} as UTF-8 TOML: {error}") from None
    if table.get("version") != version:
        raise UsageError(
            f"The profile {path} needs `version = {version}`, the only one that this release reads."
        )
    try:
        return kind.model_validate(table)
    except pydantic.ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"])) or "its sizes"
        reason = first["msg"].removeprefix("Value error, ")
        raise UsageError(f"In the profile {path}, check {place}: {reason}.") from None
