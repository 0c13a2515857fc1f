import copy
import json

from harness_server.permissions.access import Edit, Patch
from harness_server.permissions.decide import decide
from harness_server.permissions.policy import Policy
from harness_server.permissions.rules import Rule
from harness_server.settings.rule_syntax import canonical
from harness_server.tools.builtin import apply_patch

OUTPUTS = [
    {"name": "stdout", "output_type": "stream", "text": ["1%\r99%\n", *(f"row {n}\n" for n in range(500))]},
    {"data": {"image/png": "iVBOR" * 9000, "text/plain": ["<Figure>"]}, "output_type": "display_data"},
    {"ename": "KeyError", "output_type": "error", "traceback": ["\x1b[0;31mKeyError\x1b[0m: 'a'"]},
]
NOTEBOOK = {
    "cells": [
        {"cell_type": "markdown", "id": "top", "metadata": {}, "source": ["# Café"]},
        {"cell_type": "code", "execution_count": 1, "id": "plot", "metadata": {}, "outputs": OUTPUTS,
         "source": ['x = "a"\n', "plot(x)"]},
    ],
    "metadata": {"kernelspec": {"language": "python", "name": "python3"}},
    "nbformat": 4,
    "nbformat_minor": 5,
}  # fmt: skip
# As Jupyter writes it, as it does on Windows, as Python does by default, and minified.
LAYOUTS = [
    lambda value: json.dumps(value, indent=1, ensure_ascii=False) + "\n",
    lambda value: json.dumps(value, indent=1, ensure_ascii=False).replace("\n", "\r\n"),
    lambda value: "\ufeff" + json.dumps(value, indent=2),
    lambda value: json.dumps(value, separators=(",", ":"), ensure_ascii=False),
]


async def test_a_notebook_reads_as_its_cells_with_short_outputs(caller):
    caller.put("n.ipynb", LAYOUTS[0](NOTEBOOK))
    lines = [line.split("\t")[-1] for line in (await caller.text("read_file", path="n.ipynb")).split("\n")]
    assert lines[1:8] == [
        "[cell top: markdown]",
        "# Café",
        "[cell plot: code]",
        'x = "a"',
        "plot(x)",
        "[output]",
        "| 99%",
    ]
    assert lines[-3:] == ["| <Figure>", "| [image/png left out]", "| KeyError: 'a'"]
    assert len(lines) == 38
    assert (await caller.text("read_file", path="n.ipynb", limit=3)).endswith(
        "of 38. Continue with offset=4.]"
    )
    caller.put("n.ipynb", "<<<<<<< HEAD\n{}")
    assert await caller.text("read_file", path="n.ipynb") == "1\t<<<<<<< HEAD\n2\t{}"
    assert "not a valid" in await caller.failure("edit_notebook", path="n.ipynb", cell_id="1")


async def test_edits_of_cells_keep_the_layout_and_all_the_rest(caller):
    for layout in LAYOUTS:
        expected = copy.deepcopy(NOTEBOOK)
        cells, file = expected["cells"], caller.put("n.ipynb", layout(NOTEBOOK))
        caller.seen.clear()

        async def edit(tool="edit_notebook", **given):
            return await caller.call(tool, path="n.ipynb", **given)

        output = await edit("edit_file", old_string='"a"\nplot(x)\n', new_string='"é"\nshow(x)\n')
        cells[1]["source"] = ['x = "é"\n', "show(x)"]
        assert ' [cell plot: code]\n-x = "a"\n-plot(x)\n+x = "é"\n+show(x)\n' in output.diff
        assert file.read_bytes() == layout(expected).encode()

        label = (await edit(edit_mode="insert", cell_id="top", new_source="a\nb")).text.split()[2]
        new = {"cell_type": "code", "execution_count": None, "id": label, "metadata": {}, "outputs": []}
        cells.insert(1, new | {"source": ["a\n", "b"]})
        await edit(cell_id="top", new_source="# Tea")
        cells[0]["source"] = ["# Tea"]
        await edit("edit_file", old_string="python3", new_string="other")
        expected["metadata"]["kernelspec"]["name"] = "other"
        assert file.read_bytes() == layout(expected).encode()

        await edit(cell_id="plot", cell_type="raw")
        for gone in "top", label:
            await edit(edit_mode="delete", cell_id=gone)
        cells[:] = [{"cell_type": "raw", "id": "plot", "metadata": {}, "source": cells[2]["source"]}]
        assert file.read_bytes() == layout(expected).encode()
        await edit(edit_mode="delete", cell_id="plot")
        assert file.read_bytes() == layout(expected | {"cells": []}).encode()


async def test_cells_without_ids_go_by_number_and_a_patch_edits_their_text(caller):
    cells = [{"cell_type": "raw", "metadata": {}, "source": text} for text in ("a", "b", "b")]
    file = caller.put("n.ipynb", LAYOUTS[0]({"cells": cells, "nbformat": 4, "nbformat_minor": 2}))
    assert "in cells 2, 3" in await caller.failure(
        "edit_file", path="n.ipynb", old_string="b", new_string="c"
    )
    assert "1 (raw), 2 (raw)" in await caller.failure("edit_notebook", path="n.ipynb", cell_id="0")
    diff = (await caller.call("edit_notebook", path="n.ipynb", edit_mode="insert", new_source="z")).diff
    assert "+[cell new: code]\n+z\n [cell 1: raw]" in diff
    assert '"id"' not in file.read_text()
    text = "*** Begin Patch\n*** Update File: n.ipynb\n@@ [cell 4: raw]\n b\n+c\n*** End Patch"
    (write,), output = apply_patch._prepare(apply_patch.Arguments(text), caller.context())
    assert [cell["source"] for cell in json.loads(write.data)["cells"]] == [["z"], "a", "b", "b\nc"]
    assert output.diff.endswith(" b\n+c\n")


def test_a_rule_on_either_tool_covers_every_way_to_edit_a_cell(tmp_path):
    notebook, code = tmp_path / "n.ipynb", tmp_path / "a.py"

    def actions(denied):
        rules = tuple(Rule("deny", text, "a test") for text in canonical(denied, restricts=True))
        policy = Policy("full-access", tmp_path, *(tmp_path / name for name in "hst"), rules=rules)
        calls = [(Edit(notebook), "edit_notebook"), (Edit(notebook), "edit_file"), (Edit(code), "edit_file")]
        calls.append((Patch((notebook,), ((notebook, "edit_file"),)), "apply_patch"))
        return [decide(access, policy, tool).action for access, tool in calls]

    assert actions("NotebookEdit") == ["deny", "deny", "allow", "deny"]
    assert actions("edit_file") == ["deny"] * 4
