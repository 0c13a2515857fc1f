"""A worker process that validates a JSON Schema, or an answer against one.

It is a separate process because a slow regular expression would hold the GIL and stall the daemon.
It reads {"schema", "text"?} on stdin, and prints {"faults", "answer"}.
"""

import json
import math
import re
import signal
import sys
from itertools import islice
from typing import Any

from jsonschema import Draft202012Validator, SchemaError, ValidationError
from jsonschema.exceptions import best_match
from jsonschema.validators import validator_for
from referencing import Registry, Resource
from referencing.exceptions import Unresolvable
from referencing.jsonschema import DRAFT202012, specification_with

CPU_SECONDS = 2
MAX_FAULTS = 10
_FENCED = re.compile(r"^[ \t]*```[^\n`]*\n(.*?)```[ \t\r]*$", re.DOTALL | re.MULTILINE)
_FENCED_INLINE = re.compile(r"```(?:json)?(.*)```", re.DOTALL)


def validator(schema: dict[str, Any]) -> Any:
    # An empty registry stops jsonschema from fetching remote references.
    return _draft(schema)(schema, registry=Registry())


def _draft(schema: dict[str, Any]) -> Any:
    named = isinstance(schema.get("$schema"), str)
    return validator_for(schema, Draft202012Validator) if named else Draft202012Validator


def schema_faults(schema: dict[str, Any]) -> list[str]:
    try:
        _draft(schema).check_schema(schema)
        draft = specification_with(schema.get("$schema", ""), default=DRAFT202012)
        resource = draft.create_resource(schema)
        _follow_references(Registry().resolver_with_root(resource), resource)
        validator(schema).is_valid(None)
    except SchemaError as error:
        return [_fault(error)]
    except LookupError as error:
        return [f"the reference {error} is not in the schema, and none is fetched. Copy it in under $defs"]
    except RecursionError:
        return ["a $ref leads back to itself"]
    return []


def _follow_references(resolver: Any, resource: Resource[Any]) -> None:
    for keyword in ("$ref", "$dynamicRef") if isinstance(resource.contents, dict) else ():
        if isinstance(reference := resource.contents.get(keyword), str):
            try:
                resolver.lookup(reference)
            except (Unresolvable, ValueError) as error:
                raise LookupError(reference) from error
    for each in resource.subresources():
        _follow_references(resolver.in_subresource(each), each)


def validate_answer(schema: dict[str, Any], text: str) -> tuple[list[str], str | None]:
    """Validates an answer against a schema. Returns its faults, and its JSON if there are none."""
    try:
        value = json.loads(_unfenced(text), parse_constant=_finite, parse_float=_finite)
        answer = json.dumps(value, ensure_ascii=False)
        answer.encode()
    except (ValueError, RecursionError) as error:
        return [f"It is not JSON: {error}"], None
    faults = [_fault(best_match([each])) for each in islice(validator(schema).iter_errors(value), MAX_FAULTS)]
    return faults, None if faults else answer


def _unfenced(text: str) -> str:
    text = text.strip()
    if blocks := _FENCED.findall(text):
        return str(blocks[-1])
    return inline[1] if (inline := _FENCED_INLINE.fullmatch(text)) else text


def _finite(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise ValueError(f"{text} is not a valid JSON number")
    return number


def _fault(error: ValidationError | SchemaError) -> str:
    # jsonschema's message starts with the value, which may be long, and ends with the problem.
    message = error.message if len(error.message) <= 300 else f"{error.message[:100]}…{error.message[-200:]}"
    return f"at {error.json_path[:200]}: {message}"


def main() -> None:
    request = json.load(sys.stdin.buffer)
    # The timer counts CPU time, so a busy machine causes no failure. Its signal kills the process.
    signal.setitimer(signal.ITIMER_VIRTUAL, CPU_SECONDS)
    schema = request["schema"]
    text = request.get("text")
    faults, answer = (schema_faults(schema), None) if text is None else validate_answer(schema, text)
    print(json.dumps({"faults": faults, "answer": answer}))


if __name__ == "__main__":
    main()
