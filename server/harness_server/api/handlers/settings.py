"""Handlers for settings, saved keys, providers and models."""

import asyncio
from copy import deepcopy

import msgspec
from msgspec.structs import replace

from harness_protocol import methods as m
from harness_protocol import params as p
from harness_protocol import results as r
from harness_protocol.errors import InvalidParams
from harness_server.agent import budget
from harness_server.api.caller import Caller, handles
from harness_server.providers import catalog, headers
from harness_server.sessions.services import no_model, provider_of
from harness_server.settings.file import LoadedSettings
from harness_server.settings.schema import Settings


@handles(m.SETTINGS_GET)
async def get(caller: Caller, params: p.Params) -> r.SettingsView:
    return _view(caller, caller.services.settings.load())


@handles(m.SETTINGS_SET)
async def change(caller: Caller, params: p.SetSettings) -> r.SettingsView:
    return _view(caller, await asyncio.to_thread(caller.services.settings.change, params.values))


def _view(caller: Caller, loaded: LoadedSettings) -> r.SettingsView:
    defaults = msgspec.to_builtins(Settings(limits=budget.DEFAULTS))
    values = deepcopy(loaded.values)
    for name, own in loaded.settings.providers.items():
        if own.base_url:
            values["providers"][name]["base_url"] = headers.masked_url(own.base_url)
        for header, text in own.headers.items():
            values["providers"][name]["headers"][header] = headers.masked(text)
    return r.SettingsView(str(caller.services.settings.path), values, defaults, loaded.warnings)


@handles(m.CREDENTIAL_SET)
async def set_credential(caller: Caller, params: p.SetCredential) -> r.Done:
    keys = caller.services.keys
    if params.api_key is None:
        await asyncio.to_thread(keys.forget, params.provider)
        return r.Done()
    provider = catalog.resolve(params.provider, caller.services.settings.load().settings)
    key = params.api_key.strip()
    if not (key and key.isascii() and key.isprintable()):
        raise InvalidParams("A key is one line of plain ASCII. Copy it again.")
    await asyncio.to_thread(keys.save, provider.name, provider.base_url, key)
    return r.Done()


@handles(m.PROVIDER_LIST)
async def list_providers(caller: Caller, params: p.WithEnvironment) -> r.ProviderList:
    services, env = caller.services, params.env or {}
    settings = services.settings.load().settings
    providers = []
    for name in catalog.names(settings):
        provider = catalog.describe(name, settings)
        key = services.key(provider, env)
        variables = tuple(sorted(headers.variables(provider.headers)))
        source = key.source if key else None
        providers.append(
            r.ProviderInfo(
                name, provider.base_url, provider.api_key_env, source, provider.default_model, variables
            )
        )
    return r.ProviderList(providers, services.default_model(settings, env))


@handles(m.MODEL_LIST)
async def list_models(caller: Caller, params: p.ListModels) -> r.ModelList:
    services, env = caller.services, params.env or {}
    settings = services.settings.load().settings
    if params.base_url:
        # A saved key and headers go only to the address that they were saved for.
        saved = catalog.describe(params.provider or "local", settings)
        provider = saved.at(params.base_url)
        kept = saved.headers if saved.base_url in ("", provider.base_url) else ()
        provider, key = replace(provider, headers=kept, api_key_env=None, unsaved=True), None
    elif params.provider:
        key = services.key(provider := catalog.resolve(params.provider, settings), env)
    elif model := services.default_model(settings, env):
        key = services.key(provider := provider_of(model, settings), env)
    else:
        raise no_model()
    secret = params.api_key or (key.value if key else None)
    return r.ModelList(
        await services.providers.list_models(provider, settings, secret, services.provider_env(env))
    )
