from harness_server.state.rebase import rebased
from harness_server.store.values import Saved


def test_paths_are_rewritten_in_structs_and_every_kind_of_collection():
    value = {"/p/a": [Saved("/p", changes=(("/p/b", None, "1"),)), {"/p/c"}, 7]}
    assert rebased(value, "/p", "/q") == {"/q/a": [Saved("/q", changes=(("/q/b", None, "1"),)), {"/q/c"}, 7]}


def test_a_path_that_only_resembles_the_old_root_is_left_alone():
    assert rebased(["/public/a", "/x/p/a"], "/p", "/q") == ["/public/a", "/x/p/a"]
