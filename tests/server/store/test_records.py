import pytest

from harness_protocol import events as ev
from harness_server.store import metadata as md
from harness_server.store.records import Record


def test_a_record_defaults_to_its_events_own_metadata():
    assert Record(ev.TurnPaused("looping")).meta == md.TurnPaused()
    assert Record(ev.TurnResumed()).meta == md.Metadata()


@pytest.mark.parametrize(
    ("event", "meta"),
    [
        (ev.TurnPaused("looping"), md.Warned()),
        (ev.TurnPaused("looping"), md.Metadata()),
        (ev.TurnResumed(), md.TurnPaused()),
    ],
)
def test_a_record_refuses_another_events_metadata(event, meta):
    with pytest.raises(TypeError, match=f"A {type(event).__name__} event takes"):
        Record(event, meta)
