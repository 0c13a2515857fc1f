"""`harness web`, `pair` and `devices`: give browsers and other devices access to the daemon."""

from datetime import datetime
from typing import get_args
from urllib.parse import urlsplit

import click

import harness
from harness import Client
from harness_cli.common import Target, async_command, client_command, json_option
from harness_cli.output.browser import open_private_link
from harness_cli.output.screen import (
    echo,
    echo_err,
    has_display,
    one_line,
    print_json,
    print_table,
    short_id,
    warn,
)
from harness_protocol import methods
from harness_protocol.params import Pair, Params, RevokeDevice, WithdrawOrigin
from harness_protocol.values import Role


@click.command()
@click.option("--no-open", is_flag=True, help="Only print the link.")
@client_command
async def web(client: Client, no_open: bool) -> None:
    """Open the web app in a browser, signed in."""
    pairing = await client.call(methods.DEVICE_PAIR, Pair("browser", "owner"))
    daemon_url, link = (await client.call(methods.DAEMON_STATUS, Params())).url or "", pairing.url
    if not client.is_remote and daemon_url.startswith("http://") and _is_loopback(daemon_url):
        link = f"{daemon_url}/#code={pairing.code}"
    echo(link)
    echo_err("If no browser opens, use that link. It works once, within five minutes.", dim=True)
    if has_display() and not no_open:
        open_private_link(link)


@click.command()
@click.option(
    "--name",
    default="phone",
    show_default=True,
    help="The name shown with the device's messages and answers.",
)
@click.option(
    "--role",
    type=click.Choice(get_args(Role)),
    default="approver",
    show_default=True,
    help="What the device may do.",
)
@click.option("--origin", metavar="URL", help="Allow another daemon's web app, and make the link for it.")
@json_option
@client_command
async def pair(client: Client, name: str, role: Role, origin: str | None, as_json: bool) -> None:
    """Pair another device. It prints a link and a QR code that work once."""
    pairing = await client.call(methods.DEVICE_PAIR, Pair(name, role, origin))
    if as_json:
        print_json(pairing)
        return
    if origin:
        echo(pairing.url)
        echo_err(f"Within five minutes, paste it under Device at {origin}. It pairs {name} as {role}.")
        echo_err("That page's origin stays admitted until `harness devices withdraw`.", dim=True)
        return
    import segno

    segno.make(pairing.url, micro=False).terminal(compact=True, border=2)
    echo(pairing.url)
    echo_err(f"Open it within five minutes, or type the code {pairing.code}. It pairs {name} as {role}.")
    if _is_loopback(pairing.url):
        warn(
            "that address works only on this machine, or through a tunnel. For a phone, put the "
            "daemon behind TLS and set `server.public_url`."
        )


def _is_loopback(url: str) -> bool:
    return urlsplit(url).hostname in ("127.0.0.1", "::1", "localhost")


@click.group(invoke_without_command=True)
@json_option
@client_command
async def devices(client: Client, as_json: bool) -> None:
    """List the paired devices, or revoke one."""
    found = (await client.call(methods.DEVICE_LIST, Params())).devices
    if as_json:
        print_json(found)
    elif not found:
        echo_err("No device is paired. `harness pair` adds one.")
    else:
        rows = [
            (
                short_id(each.device_id),
                one_line(each.name, 40),
                each.role,
                f"{datetime.fromisoformat(each.paired).astimezone():%Y-%m-%d %H:%M}",
                short_id(each.paired_by),
                each.origin or "",
                "connected" if each.connected else "",
            )
            for each in found
        ]
        print_table(("ID", "NAME", "ROLE", "PAIRED", "BY", "ORIGIN", ""), rows)


@devices.command()
@click.argument("device_id", metavar="ID")
@client_command
async def revoke(client: Client, device_id: str) -> None:
    """Revoke a device's access, and close its connections."""
    paired = (await client.call(methods.DEVICE_LIST, Params())).devices
    device = await client.call(methods.DEVICE_REVOKE, RevokeDevice(device_id))
    echo_err(f"Revoked {device.name}.")
    for each in (each for each in paired if each.paired_by == device.device_id):
        warn(f"it had let in {each.name} ({short_id(each.device_id)}), which still has access.")


@devices.command()
@json_option
@client_command
async def origins(client: Client, as_json: bool) -> None:
    """List the other daemons' web apps that may connect."""
    found = (await client.call(methods.ORIGIN_LIST, Params())).origins
    if as_json:
        print_json(found)
    elif found:
        echo("\n".join(found))
    else:
        echo_err("Only this daemon's own page may connect. `harness pair --origin URL` admits another.")


@devices.command()
@click.argument("origin")
@client_command
async def withdraw(client: Client, origin: str) -> None:
    """Disallow an origin, and revoke its devices."""
    for device in (await client.call(methods.ORIGIN_WITHDRAW, WithdrawOrigin(origin))).devices:
        echo_err(f"Revoked {device.name}.")
    echo_err(f"Withdrew {origin}.")


@devices.command()
@click.argument("code")
@async_command
async def claim(target: Target, code: str) -> None:
    """Exchange a pairing link for a token. Put that in HARNESS_TOKEN. A code with --url works too."""
    url, _, code = code.rpartition("#code=")
    if not (url := url or target.url or ""):
        raise click.UsageError("Give the whole link that `harness pair` printed, or add --url.")
    echo(await harness.claim(url, code))
