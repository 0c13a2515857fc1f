"""The daemon's start does no work that its first turn has no use for."""

import json

from support.model_server import Reply

REPORT = """
import atexit, gc, json, re, sys
compiled, compile = [], re.compile

def counting(pattern, flags=0):
    if sys._getframe(1).f_code.co_name == "<module>":
        compiled.append(sys._getframe(1).f_globals["__name__"])
    return compile(pattern, flags)

re.compile = counting

@atexit.register
def report():
    modules = [name for name, module in sys.modules.items() if module]
    gc.unfreeze()
    for each in gc.get_objects():
        if type(each).__name__ == "_LazyPattern":
            each.search
    with open({path!r}, "w") as file:
        json.dump([modules, compiled], file)
"""
UNNEEDED = {"click", "multiprocessing", "rich", "mcp", "pydantic", "jsonschema", "yaml", "PIL", "apprise"}


def test_a_first_turn_loads_no_unneeded_library_and_few_patterns(own_box, tmp_path):
    box, report = own_box, tmp_path / "report.json"
    box.model.script(Reply("Hello."))
    box.start(prelude=REPORT.format(path=str(report)))
    box.cli("run", "Hi")
    box.stop()

    # A lazy pattern that does not compile leaves no report.
    modules, compiled = json.loads(report.read_text())
    assert "httpx2" in modules
    assert not UNNEEDED.intersection(modules)
    own = [name for name in compiled if name.startswith("harness_server")]
    assert len(own) < 100, "Use `lazy_regex` for a pattern that is a constant."
