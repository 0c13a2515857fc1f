import pytest

from support.checks_and_plans import last_notice, outputs, statuses, write
from support.model_server import call

STEPS = [
    {"text": "Write it", "writes": ["src/"], "reads": ["src/*.py"], "check": "grep -q good src/a.py"},
    {"text": "Describe it", "writes": ["README.md"], "needs": [1]},
]


def plan(**arguments):
    return call("plan", **arguments)


async def test_a_plain_list_never_asks_and_exports_as_markdown(box):
    steps = [
        plan(steps=["One", {"text": "Two", "check": None}, "Three"]),
        plan(done=1, start=3, steps=[]),
        "ok",
    ]
    session = await box.session(*steps, mode="read-only")
    assert (await session.turn())["stop_reason"] == "done"
    assert [[step["status"] for step in update["steps"]] for update in session.all("plan_updated")] == [
        ["active", "pending", "pending"],
        ["done", "pending", "active"],
    ]
    assert box.cli("plan").stdout == "# Plan\n\n1. [x] One\n2. [ ] Two\n3. [ ] Three (active)\n"
    assert list(box.project.iterdir()) == []


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"done": 1}, "no plan yet"),
        ({"steps": ["a"], "start": 2}, "steps 1 to 1"),
        ({"steps": [{"text": "a", "needs": [1]}]}, "only steps before it"),
        ({"steps": [{"text": "a", "reads": ["*.{js,ts}"]}]}, "List each"),
        ({"steps": STEPS, "start": 2}, "Step 2 waits for step 1"),
        ({"steps": STEPS, "done": 2}, "Step 2 waits for step 1"),
        ({"steps": [{"text": "a", "status": "verified"}]}, "objects with text, reads, writes, needs, check"),
    ],
)
async def test_a_bad_call_says_why_and_changes_nothing(box, arguments, cause):
    session = await box.session(plan(**arguments), "ok")
    await session.turn()
    assert cause in outputs(session)[0]
    assert not session.all("plan_updated")


async def test_only_a_passing_check_verifies_and_a_later_write_makes_it_stale(box):
    session = await box.session(
        *(plan(steps=STEPS), write("bad", "src/a.py"), plan(done=1), write("good", "src/a.py"), plan(done=1)),
        *(
            write("x", "README.md"),
            write("good again", "src/a.py"),
            plan(done=2),
            "done",
            plan(done=1),
            "done",
        ),
        mode="sandbox-edit",
    )
    assert (await session.turn())["stop_reason"] == "done"
    assert [
        " ".join(step["status"] for step in update["steps"]) for update in session.all("plan_updated")
    ] == [
        "active pending",
        "active pending",
        "verified active",
        "stale active",
        "stale done",
        "verified done",
    ]
    assert "Step 1 is not done, as its check failed" in outputs(session)[2]
    assert "The files of plan step 1 have changed" in last_notice(box, 7)
    assert "step 1 had no passing check" in last_notice(box, 9)

    # A finished plan does not restrict later turns.
    box.model.script(write("x", "else.txt"), "done")
    assert (await session.turn())["stop_reason"] == "done"
    await session.call("undo")
    await session.call("undo")
    await session.rpc.until(lambda: statuses(session) == ["stale", "stale"])


async def test_rewriting_a_step_or_its_check_loses_its_status(box):
    changed = [{"text": "a", "check": "false"}, "b"]
    session = await box.session(
        plan(steps=[{"text": "a", "check": "true"}, "b"], done=1), plan(done=2), plan(steps=changed), "ok"
    )
    await session.turn()
    assert statuses(session) == ["active", "done"]


async def test_a_write_outside_the_set_asks_in_any_mode_and_a_commands_is_reported(box):
    box.configure('permissions.allow = ["edit(**)"]')
    stray = call("shell", command="touch src/fine.py stray.txt")
    steps = [plan(steps=STEPS), write("x", "src/a.py"), write("early", "README.md"), stray, "done", "I stop."]
    session = await box.session(*steps, mode="full-access")
    await session.turn()
    [request] = session.all("approval_requested")
    assert request["reason"] == "README.md is not among what the plan writes at this point"
    assert [offer["scope"] for offer in request["scopes"]] == ["once"]
    await session.answer("allow")
    assert (await session.stopped())["stop_reason"] == "done"
    assert [(nudge["reason"], nudge["message"]) for nudge in session.all("nudge")] == [
        ("write_set", 'A command wrote outside the plan: ["stray.txt"].'),
        ("plan", "The plan's step 1 had no passing check. The model was reminded."),
    ]


@pytest.mark.parametrize(
    ("settings", "params", "outcome"),
    [
        ("", {}, "asks"),
        ('permissions.allow = ["plan"]', {}, "asks"),
        ('permissions.ask = ["shell"]', {"mode": "full-access"}, "asks"),
        ('permissions.deny = ["shell"]', {"mode": "full-access"}, "denied"),
        ('permissions.deny = ["shell(touch *)"]', {"mode": "full-access"}, "denied"),
        ("", {"mode": "read-only"}, "error"),
        ("", {"mode": "full-access", "tools": ["plan"]}, "error"),
    ],
)
async def test_a_check_that_the_model_wrote_passes_the_gate(box, settings, params, outcome):
    box.configure(settings)
    session = await box.session(
        plan(steps=[{"text": "a", "check": "touch ran"}]), plan(done=1), "ok", **params
    )
    await session.turn()
    if outcome == "asks":
        assert session.all("approval_requested")[0]["preview"]["text"] == "touch ran"
    else:
        assert session.all("tool_result")[1]["status"] == outcome
    assert not (box.project / "ran").exists()
    assert statuses(session) == ["active"]


async def test_slash_plan_changes_nothing_until_a_person_accepts(box):
    wider = [{"text": "Write it", "writes": ["**"]}]
    session = await box.session(
        *(write("x", "src/a.py"), "Here is my plan, in prose.", plan(steps=wider), plan(steps=STEPS)),
        *(write("good", "src/a.py"), plan(steps=wider), plan(steps=[]), plan(done=1), "done"),
        mode="full-access",
    )
    await session.turn("/plan do it", expand=True)
    assert "read-only" in outputs(session)[0]
    assert "Call the plan tool" in last_notice(box, 2)
    await session.answer("deny", reason="narrower")
    await session.stopped()
    assert (
        "2. [pending] Describe it\n   writes: README.md\n   needs: 1"
        in (session.all("approval_requested")[-1]["preview"]["text"])
    )
    assert not session.all("plan_updated")
    assert list(box.project.iterdir()) == []
    await session.answer("allow")

    # The model cannot widen or drop what was accepted.
    for _ in range(2):
        await session.stopped()
        assert session.all("approval_requested")[-1]["reason"] == "it changes the plan that you accepted"
        await session.answer("deny")
    assert (await session.stopped())["stop_reason"] == "done"
    view = await session.call("plan")
    assert (view["accepted"], statuses(session)) == (True, ["verified", "active"])
    assert "1. [x] Write it (verified)\n   - reads: `src/*.py`\n" in view["markdown"]


async def test_a_plan_survives_compactions_and_a_restart(own_box):
    box = own_box
    session = await box.session(plan(steps=STEPS), "Planned.", mode="full-access")
    await session.turn()
    for _ in range(2):
        box.model.script("The summary.")
        await session.call("compact")
        await session.next("compacted")
        box.model.script("Fine.")
        await session.turn("a long message " * 200)
    session = await box.restart(session)
    box.model.script(write("x", "else.txt"))
    assert (await session.turn())["stop_reason"] == "awaiting_human"
    said = "".join(message["content"] or "" for message in box.messages())
    assert said.count("1. [active] Write it\n   reads: src/*.py\n   writes: src/") == 1


async def test_what_a_steps_check_writes_outside_the_set_is_reported(box):
    steps = [{"text": "a", "writes": ["run.sh"], "check": "sh run.sh"}]
    session = await box.session(
        plan(steps=steps), write("touch stray", "run.sh"), plan(done=1), "done", mode="full-access"
    )
    await session.turn()
    assert [nudge["message"] for nudge in session.all("nudge")] == [
        'A command wrote outside the plan: ["stray"].'
    ]


async def test_a_name_with_brackets_is_in_the_set_and_an_undo_outdates_the_step_that_wrote_it(box):
    path = "app/[id]/page.tsx"
    steps = [{"text": "a", "writes": [path], "check": "true"}]
    session = await box.session(plan(steps=steps), write("x", path), plan(done=1), "done", mode="full-access")
    assert (await session.turn())["stop_reason"] == "done"
    await session.call("undo")
    await session.rpc.until(lambda: statuses(session) == ["stale"])


async def test_several_steps_finish_at_once_if_each_check_passes(box):
    steps = [
        {"text": "a", "check": "cd /"},
        {"text": "b", "check": "test -f made\ntrue", "needs": [1]},
        "c",
        "d",
    ]
    # Joined as they are, these would hide `touch` from the gate.
    hiding = [{"text": "a", "check": "cat <<E"}, {"text": "b", "check": "touch hidden\nE"}]
    session = await box.session(
        *(plan(steps=hiding, done=[1, 2]), plan(steps=steps), plan(done=[3, 2, 1])),
        *(write("x", "made"), plan(done=[3, 2, 1]), "ok"),
        mode="full-access",
    )
    await session.turn()
    refused, _, failed, _, passed = outputs(session)
    assert "one step at a time" in refused
    assert "The check of step 2 failed" in failed
    assert passed == "3 of 4 done. Now step 4: d"
    assert statuses(session) == ["verified", "verified", "done", "active"]
