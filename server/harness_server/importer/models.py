"""Adds an imported model server, model and effort to the plan. No key is ever copied."""

from typing import Any

import msgspec

from harness_server.importer.plan import Source
from harness_server.providers import catalog, headers
from harness_server.redaction.command_lines import address
from harness_server.settings.schema import ProviderSettings


def add_provider(source: Source, label: str, name: str, table: dict[str, Any]) -> bool:
    """Adds a provider. Returns whether the name will mean this server."""
    url, variable = table["base_url"], table.get("api_key_env")
    if secrets := headers.written_secrets((), url):
        source.plan.seen += (("password", each) for each in secrets)
        source.leave_out("model", label, "its address holds a key. Add it with `harness login --base-url`")
        return False
    for header, text in dict(table.get("headers", {})).items():
        if headers.written_secrets([(header, text)], ""):
            del table["headers"][header]
            advice = f'it holds a key. Set it to "${{VAR}}" in `providers.{name}.headers`'
            source.leave_out("model", f"the header {header} of {label}", advice)
    detail = f"the provider {name}, at {address(url)}" + (f", with the key in {variable}" if variable else "")
    if (source.plan.lookup(("providers", name)) or {}).get("base_url") == url:
        source.report("model", label, "present", detail)
        return True
    table = {key: value for key, value in table.items() if value not in (None, {})}
    return source.set("model", label, ("providers", name), table, detail)


def choose(source: Source, name: str, model: str) -> bool:
    """Sets the model if its provider can be used now, so that a set-up that works is not replaced."""
    plan = source.plan
    providers = dict(plan.own.settings.providers)
    if table := plan.values.get(("providers", name)):
        providers[name] = msgspec.convert(table, ProviderSettings)
    provider = catalog.describe(name, msgspec.structs.replace(plan.own.settings, providers=providers))
    if provider.api_key_env and not plan.has_key(provider) and plan.lookup(("model",)) is None:
        advice = f"{name} has no key here. Run `harness login {name} --model {model}`"
        source.leave_out("model", model, advice)
        return False
    return source.set("model", model, ("model",), f"{name}/{model}")


def set_effort(source: Source, name: str, effort: str | None, *, has_model: bool) -> None:
    if effort and has_model:
        source.set("model", name, ("effort",), effort)
    elif effort:
        source.leave_out("model", name, "it was chosen for a model that is not brought. Use --effort")
