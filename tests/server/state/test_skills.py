from harness_protocol import events as ev
from harness_server.store.values import LoadedSkill
from support.folding import compaction, end, in_turn, message, record, reply, shell, start

LISTED = record(ev.SkillsListed(("pdf",), 1), skills={"pdf": "digest"})


def skills(*items):
    return in_turn(*items).skills


def test_skills_are_looked_for_once_in_each_turn():
    found = [skills(items).due for items in ([], LISTED, reply(), [reply(), end(), start("next")])]
    assert found == [True, False, False, True]


def test_a_list_is_remembered_across_turns():
    assert skills(LISTED, end(), start("next")).sent == {"pdf": "digest"}


def test_skills_are_listed_afresh_after_a_compaction():
    state = skills(LISTED, compaction())
    assert (state.due, state.sent) == (True, {})


def test_loaded_skills_are_listed_once_with_the_latest_last():
    assert skills([shell(skill=LoadedSkill(name, None)) for name in "aba"]).loaded == ["b", "a"]


def test_a_loaded_skills_folder_becomes_readable():
    by_command = record(message("/pdf"), skill=LoadedSkill("pdf", "/skills/pdf"))
    assert skills(by_command, shell(skill=LoadedSkill("local", None))).folders == {"/skills/pdf"}


def test_a_warning_about_a_skill_is_remembered():
    assert skills(ev.Warned("Broken.", kind="skill_unusable"), ev.Warned("Other.")).warned == {"Broken."}
