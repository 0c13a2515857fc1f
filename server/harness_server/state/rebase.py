"""Rewrites the absolute paths in a part of a session's state when its project has moved."""

from typing import Any, TypeVar, cast

from msgspec import Struct, structs

T = TypeVar("T")


def rebased(value: T, old: str, new: str) -> T:
    """A copy in which each string that is `old`, or a path below it, starts with `new` instead."""

    def walk(each: Any) -> Any:
        match each:
            case str() if each == old or each.startswith(f"{old}/"):
                return new + each.removeprefix(old)
            case Struct():
                return structs.replace(
                    each, **{name: walk(part) for name, part in structs.asdict(each).items()}
                )
            case dict():
                return {walk(key): walk(part) for key, part in each.items()}
            case list() | tuple() | set():
                return type(each)(map(walk, each))
        return each

    return cast(T, walk(value))
