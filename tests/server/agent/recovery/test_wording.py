import pytest

from harness_server.agent.recovery import wording


@pytest.mark.parametrize(
    ("task", "edits", "creates"),
    [
        ("a.py crashes. Please fix it.", True, []),
        ("In a.ini, change the port.", True, []),
        ("Run it, read the error and fix a.py", True, []),
        ("Could you add a flag to a.py?", True, []),
        ("How do I add a flag and fix a.py?", False, []),
        ("Give me a summary of a.py", False, []),
        ("Fix the bug in a.py, but don't change anything yet", False, []),
        ("What is X in a.py? Write it to out/x.txt.", False, ["out/x.txt"]),
        ("Create a file named NOTICE with the text 1.0.0 in ASCII", False, ["NOTICE"]),
        ("a.py crashes, would you fix it?", True, []),
        ("Did you change a.py?", False, []),
        ("Would you change anything?", False, []),
        ("In a.py, what happens if you remove the lock?", False, []),
        ("Please explain how a.py can read and update the cache.", False, []),
        ("Convert it to Node.js, and store the result in self.data", False, []),
        ("Summarize a.txt and write it to b.txt", False, ["b.txt"]),
        ("Write a poem, e.g. about and/or", False, []),
    ],
)
def test_what_a_task_asks_for(task, edits, creates):
    assert (wording.asks_for_edit(task), wording.files_to_create(task)) == (edits, creates)


def test_tasks_that_want_no_change():
    none = ["When was a.py changed?", "Run the tests.", "Commit this", "a.py fails. Don't change anything."]
    some = ["a.py crashes on empty input.", "Run it and fix it.", "Count them and save that in n.txt."]
    assert list(filter(wording.wants_no_change, none + some)) == none


def test_files_to_spare():
    task = "Without changing its output, fix a.py. Do not edit `t/b.py`, and leave c.py alone."
    assert wording.files_to_spare(task) == ["t/b.py", "c.py"]


def test_claims():
    claims = ["I've updated a.py.", "The flag was added.", "a.py has been successfully changed", "Done."]
    others = ["It adds two numbers.", "a.py has not been changed.", "You should have it updated."]
    assert list(filter(wording.claims_change, claims + others)) == claims
