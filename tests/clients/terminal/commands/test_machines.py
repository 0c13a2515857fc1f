"""`harness approvals`, `approve` and `deny` across saved machines."""

import json
import socket

from support.model_server import call


async def test_approvals_are_listed_and_answered_across_machines(own_box, box):
    here, there = box, own_box
    there.configure('server.listen = "127.0.0.1:0"')
    session = await there.session(call("shell", command="mkdir there"), "done")
    await session.turn()
    saved = here.state / "machines"
    try:
        link = (await session.rpc.call("device/pair", name="laptop", role="approver"))["url"]
        assert "Name it" in here.cli("machines", "add", "../shop", link, status=1).stderr
        here.cli("machines", "add", "shop", link)
        assert (saved / "shop.json").stat().st_mode & 0o777 == 0o600
        [request] = here.json("approvals")
        short = request["approval_id"][:8]
        assert request["machine"] == "shop"

        (saved / "twin.json").write_text((saved / "shop.json").read_text())
        assert f"shop:{short} or twin:{short}" in here.cli("deny", short, status=1).stderr

        with socket.create_server(("127.0.0.1", 0)) as silent:
            url = f"http://127.0.0.1:{silent.getsockname()[1]}"
            (saved / "twin.json").write_text(json.dumps({"url": url, "token": "t"}))
            here.cli("approve", f"shop:{short}")
            assert "No answer within" in here.cli("deny", "twin:1", "--timeout", "0.05", status=1).stderr
        await session.next("turn_ended")
        assert (there.project / "there").is_dir()
        await (await there.session(call("shell", command="mkdir again"))).turn()
        listed = here.cli("approvals", status=1)
        assert listed.stdout.startswith("shop:")
        assert "twin is left out" in listed.stderr
        assert "twin did not answer" in here.cli("approve", listed.stdout[5:13], status=1).stderr
        # A machine that gave an empty token must not be sent the one in HARNESS_TOKEN.
        (saved / "twin.json").write_text(json.dumps({"url": there.address["url"], "token": ""}))
        assert "damaged" in here.cli("machines", env={"HARNESS_TOKEN": there.token}).stdout
        assert "still saved" in here.cli("machines", "remove", "twin", status=1).stderr

        path = str(saved / "shop.json")
        here.write("read.sh", f"cat {path}")
        reader = await here.session(
            call("read_file", path=path), call("shell", command="sh read.sh"), "done", mode="sandbox-edit"
        )
        assert (await reader.turn())["type"] == "turn_ended"
        assert json.loads((saved / "shop.json").read_text())["token"] not in str(here.messages())

        here.cli("machines", "remove", "shop")
        assert (await session.rpc.call("device/list"))["devices"] == []
    finally:
        for each in saved.glob("*"):
            each.unlink()
