"""A model that its provider refuses as unknown."""

from harness_server.providers.unknown_model import UnknownModelError
from support.model_server import Fail, call

GONE = Fail(400, "Model Not Exist")


async def test_the_default_and_then_the_nearest_names_are_offered(bench, server):
    server.models = [*"abcdefg", "deepseek-chatty", "deepseek-flash"]
    bench.use("deepseek/deepseek-chat")
    for refusal in [
        GONE,
        Fail(404, "model: deepseek-chat", error={"type": "not_found_error"}),
        Fail(404, "The model `deepseek-chat` does not exist or you do not have access to it."),
        Fail(404, "No endpoints found for deepseek-chat."),
        Fail(400, "The supported API model names are a and b, but you passed deepseek-chat."),
        Fail(400, "The model `deepseek-chat` has been decommissioned."),
    ]:
        error = await bench.failure(refusal)
        assert isinstance(error, UnknownModelError)
        assert "has deepseek/deepseek-flash, deepseek/deepseek-chatty, " in error.message
        assert "and 3 more. " in error.message
        assert error.data["cli_advice"].startswith("`harness models deepseek` lists")


async def test_a_refusal_stands_unless_both_its_words_and_the_list_blame_the_model(bench, server):
    for listed, refusal in [(["other"], Fail(400, "No.")), (["m:latest"], GONE), ([], GONE), (None, GONE)]:
        server.models = listed
        error = await bench.failure(refusal)
        assert (error.kind, isinstance(error, UnknownModelError)) == ("bad_request", False)


async def test_the_turn_goes_on_with_another_model_and_a_subagent_fails(box):
    box.model.models = ["new"]
    session = await box.session(GONE, call("delegate", task="look"), GONE, "Done.")
    await session.call("send", text="the task")
    paused = await session.next("turn_paused")
    assert (paused["stop_reason"], "has test/new" in paused["message"]) == ("model_unavailable", True)
    await session.call("configure", model="test/other")
    await session.call("resume")
    assert (await session.next("turn_ended"))["stop_reason"] == "done"
    assert box.model.requests[1].body["model"] == "other"
    assert "the task" in str(box.messages(1))
    assert "has test/new" in box.messages()[-1]["content"]
