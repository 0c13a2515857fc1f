"""`harness login` and `harness models`: set up a provider and list its models."""

import re
import sys
from typing import Any, TypeVar

import click

from harness import Client, HarnessError, InvalidParams
from harness_cli.common import client_command, json_option
from harness_cli.input import keyboard
from harness_cli.output.screen import echo, echo_err, print_json, print_table, warn
from harness_protocol import methods
from harness_protocol.params import ListModels, SetCredential, SetSettings, WithEnvironment
from harness_protocol.results import ProviderInfo
from harness_protocol.values import URL_PATTERN

T = TypeVar("T")

LLAMA_CPP = ProviderInfo("local", "http://127.0.0.1:8080/v1", None, None, None)
_LABELS = {
    "azure": "azure (Azure OpenAI)",
    "ollama": "ollama (local)",
    "lmstudio": "lmstudio (local)",
    "local": "llama.cpp, or any other compatible server",
}
# Presets whose names a user may give to a server of their own, which may need no key.
_SHARED_NAMES = ("azure", "mistral", "groq", "xai")
_MODELS_OFFERED = 20


@click.command()
@click.argument("provider", required=False)
@click.option("--model", help="The model to use from now on.")
@click.option("--base-url", metavar="URL", help="The address of a local or compatible server.")
@click.option("--forget", is_flag=True, help="Remove the provider's saved key.")
@client_command
async def login(
    client: Client, provider: str | None, model: str | None, base_url: str | None, forget: bool
) -> None:
    """Set up a provider, and choose a model.

    Without a terminal, the key is read from piped input.
    """
    if not forget:
        await set_up_provider(client, provider, model, base_url)
    elif not provider:
        raise click.UsageError("Name the provider, as in: harness login openai --forget")
    else:
        await client.call(methods.CREDENTIAL_SET, SetCredential(provider, None))
        echo_err(f"No key is saved for {provider} now.")


async def set_up_provider(
    client: Client, name: str | None = None, model: str | None = None, url: str | None = None
) -> None:
    interactive = bool(keyboard.terminal()) and sys.stdin.isatty()
    listing = await client.call(methods.PROVIDER_LIST, WithEnvironment(client.env))
    known = {each.name: each for each in listing.providers}
    # The local servers are listed together.
    order = [each for each in known if each != "local"]
    order.insert(order.index("ollama") + 1, "local")
    choices = {each: known.get(each, LLAMA_CPP) for each in order}
    if not name and url:
        name = "local"
    elif not name and interactive:
        labels = [_LABELS.get(each, each) for each in choices]
        name = list(choices)[_or_abort(await keyboard.choose("Which provider?", labels))]
        if choices[name].base_url and not choices[name].api_key_env:
            url = _or_abort(await keyboard.ask(f"Its address? [{_shown(choices[name].base_url)}]"))
    if not name or (name not in choices and not url):
        raise click.UsageError(f"Name a provider ({', '.join(choices)}), or give --base-url.")
    provider = choices.get(name) or ProviderInfo(name, url or "", None, None, None)
    url = url or provider.base_url or await _read_address(provider, interactive)
    if not url.startswith(("http://", "https://")):
        url = f"https://{url}" if name == "azure" else f"http://{url}"
    if not re.match(URL_PATTERN, url):
        raise InvalidParams(f"{url} is not an address. Write it like {LLAMA_CPP.base_url}.")
    address, mark, query = url.partition("?")
    if address.rstrip("/").count("/") == 2 and url != provider.base_url:
        url = address.rstrip("/") + ("/openai/v1" if name == "azure" else "/v1") + mark + query

    may_be_own = name in _SHARED_NAMES and url != provider.base_url
    key = await _read_key(provider, interactive, optional=may_be_own) if provider.api_key_env else None
    try:
        offered = await _list_models(client, name, url, key)
    except HarnessError as error:
        if key or error.kind != "unauthorized":
            raise
        key = await _read_key(provider, interactive)
        offered = await _list_models(client, name, url, key)

    if model:
        model = model if model.startswith(f"{name}/") else f"{name}/{model}"
    elif name == "azure":
        model = f"azure/{await _read_deployment(listing.model or '', interactive)}"
    elif (
        listing.model
        and listing.model.startswith(f"{name}/")
        and listing.model in (offered or [listing.model])
    ):
        model = listing.model
    else:
        model = await _pick_model(provider, offered, interactive)
    values: dict[str, Any] = {"model": model}
    if name not in known or url != provider.base_url:
        values[f'providers."{name}".base_url'] = url
    if name == "azure" and key and not provider.base_url:
        # These keep the preset behind a gateway too.
        values |= {"providers.azure.api": "responses", "providers.azure.api_key_env": provider.api_key_env}
    await client.call(methods.SETTINGS_SET, SetSettings(values))
    if key:
        await client.call(methods.CREDENTIAL_SET, SetCredential(name, key))
    echo_err(f"The model is now {model}." + (" The key is saved, readable only by you." if key else ""))
    if key and provider.key_source == "client":
        warn(f"{provider.api_key_env} is set here, and wins over the saved key.")


def _shown(url: str) -> str:
    """Leaves out an address's password and query, which may hold a key."""
    return re.sub(r"//[^/]*@", "//", url.partition("?")[0])


async def _read_address(provider: ProviderInfo, interactive: bool) -> str:
    example = "https://RESOURCE.openai.azure.com" if provider.name == "azure" else LLAMA_CPP.base_url
    if not interactive:
        raise click.UsageError(f"Give the address of {provider.name}, as in: --base-url {example}")
    return _or_abort(await keyboard.ask(f"Its address, such as {example}?")).strip()


async def _read_deployment(current: str, interactive: bool) -> str:
    """Asks for an Azure deployment's name, since Azure lists only the models that could be deployed."""
    name = current.removeprefix("azure/") if current.startswith("azure/") else ""
    if interactive:
        question = "Your deployment's name?" + (f" [{name}]" if name else "")
        name = _or_abort(await keyboard.ask(question)).strip() or name
    if not name:
        raise InvalidParams("Nothing was saved. Name your deployment, with --model.")
    return name


async def _read_key(provider: ProviderInfo, interactive: bool, optional: bool = False) -> str | None:
    question = f"Key for {provider.name} (not shown):"
    key = _or_abort(await keyboard.ask(question, secret=True)) if interactive else sys.stdin.read(10_000)
    if not (key := key.strip().lstrip("\ufeff")) and not optional:
        raise InvalidParams(f"No key was given. Paste one, or pipe it to `harness login {provider.name}`.")
    return key or None


async def _list_models(client: Client, name: str, url: str, key: str | None) -> list[str]:
    """Lists a provider's models, which also tests the address and key before either is saved."""
    try:
        listed = await client.call(methods.MODEL_LIST, ListModels(client.env, name, url, key))
    except HarnessError as error:
        if error.kind != "bad_request":
            raise
        warn(error.message)
        return []
    return [each.model for each in listed.models]


async def _pick_model(provider: ProviderInfo, offered: list[str], interactive: bool) -> str:
    default = f"{provider.name}/{provider.default_model}"
    if provider.default_model and default in (offered or [default]):
        return default
    if len(offered) == 1:
        return offered[0]
    if not interactive or not offered:
        some = f" It offers: {', '.join(offered[:_MODELS_OFFERED])}." if offered else " It lists none."
        raise InvalidParams(f"Nothing was saved. Say which model to use, with --model.{some}")
    return offered[_or_abort(await keyboard.choose("Which model?", offered))]


def _or_abort(answer: T | None) -> T:
    if answer is None:
        raise click.Abort
    return answer


@click.command()
@click.argument("provider", required=False)
@json_option
@client_command
async def models(client: Client, provider: str | None, as_json: bool) -> None:
    """List a provider's models. The default is the provider in use."""
    found = (await client.call(methods.MODEL_LIST, ListModels(client.env, provider))).models
    if as_json:
        print_json(found)
    elif found:
        rows = [(each.model, f"{each.context_window:,}" if each.context_window else "") for each in found]
        print_table(("MODEL", "WINDOW"), rows)
    else:
        echo("The provider lists no models.")
