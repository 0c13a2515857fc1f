import pytest

from harness_server.agent.context.prompt import build_prompt
from harness_server.agent.text_calls import recover
from support.model_server import Reply

TOOLS = build_prompt("/project", ["read_file", "apply_patch"], {}).tools
JSON = '{"name": "read_file", "arguments": {"path": "7", "limit": 5}}'
TAGGED = f"<tool_call>\n{JSON}\n</tool_call>"
ARGUMENTS = '{"path": "7", "limit": 5}'


def found(text, expects_json=False):
    return [(call.tool, call.arguments) for call in recover(text, TOOLS, expects_json=expects_json)]


@pytest.mark.parametrize(
    "text",
    [
        TAGGED,
        f"<tool_call>{JSON}",
        f"<think>Look first.</think>\n{TAGGED}",
        f"```json\n{JSON}\n```",
        f"[TOOL_CALLS][{JSON}]",
        f"[TOOL_CALLS]read_file[ARGS]{ARGUMENTS}",
        f'<|python_tag|>{{"name": "read_file", "parameters": {ARGUMENTS}}}',
        f'{{"type": "function", "function": {JSON}}}',
        f"<function=read_file>{ARGUMENTS}</function>",
        "<tool_call>\n<function=read_file>\n<parameter=path>\n7\n</parameter>\n"
        "<parameter=limit>\n5\n</parameter>\n</function>\n</tool_call>",
        '<function_calls><invoke name="read_file"><parameter name="path">7</parameter>'
        '<parameter name="limit">5</parameter></invoke></function_calls>',
        "<tool_call>read_file<arg_key>path</arg_key><arg_value>7</arg_value>"
        "<arg_key>limit</arg_key><arg_value>5</arg_value></tool_call>",
    ],
)
def test_each_models_own_format_is_read(text):
    assert found(text) == [("read_file", {"path": "7", "limit": 5})]


def test_several_calls_and_a_patch():
    assert len(found(f"{TAGGED}\n{TAGGED}")) == 2
    patch = "*** Begin Patch\n*** Delete File: a\n*** End Patch"
    assert found(patch) == [("apply_patch", {"patch": patch})]


@pytest.mark.parametrize(
    "text",
    [
        f"You could call {TAGGED}",
        f"{TAGGED} is how a call looks.",
        f"{TAGGED}\nor\n{TAGGED}",
        f"An example:\n```json\n{JSON}\n```",
        f"```\n{JSON}\n```\nor\n```\n{JSON}\n```",
        f"`{JSON}`",
        f"<think>{TAGGED}</think>",
        '{"name": "tide", "arguments": {}}',
        '{"name": "read_file", "description": "Reads", "parameters": {}}',
        '<tool_call>{"name": "read_file", "argu',
        "[" * 5000,
        "",
    ],
    ids=lambda text: text[:30],
)
def test_anything_more_is_an_answer(text):
    assert not found(text)


def test_plain_json_is_the_answer_when_json_is_asked_for():
    assert not found(JSON, expects_json=True)
    assert found(TAGGED, expects_json=True)


async def test_a_recovered_call_passes_the_gate(box):
    text = '<tool_call>{"name": "Write", "arguments": {"file_path": "a.txt", "content": "x"}}</tool_call>'
    session = await box.session(text, f"I tried {text}")
    await session.send()
    await session.next("approval_requested")
    await session.answer("deny")
    await session.next("turn_ended")
    assert [(each["tool"], each["status"]) for each in session.all("tool_result")] == [
        ("write_file", "denied")
    ]
    assert not (box.project / "a.txt").exists()
    assert not box.messages()[1]["content"]
    assert len(box.messages()[1]["tool_calls"]) == 1


async def test_a_call_quoted_at_the_end_of_a_cut_explanation_does_not_run(box):
    session = await box.session(Reply("A call looks like this: ", cut=True), TAGGED)
    assert (await session.turn())["stop_reason"] == "done"
    assert not session.all("tool_call")
