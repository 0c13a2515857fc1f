"""Rewrites the absolute paths in a part of a session's state when its project has moved."""

from typing import Any, TypeVar, cast

from msgspec import Struct, structs

T = TypeVar("T")


def rebased(value: T, old: str, new: str) -> T:
    """Returns a deep copy in which each path at or below `old` starts with `new` instead."""

    def walk(each: Any) -> Any:
        match each:
            case str() if each == old or each.startswith(f"{old}/"):
                return new + each.removeprefix(old)
            case Struct():
                return structs.replace(each, **walk(structs.asdict(each)))
            case dict():
                return {walk(key): walk(part) for key, part in each.items()}
            case list() | tuple() | set():
                return type(each)(map(walk, each))
        return each

    return cast(T, walk(value))
