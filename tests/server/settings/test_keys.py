from concurrent.futures import ThreadPoolExecutor

from harness_server.settings.keys import Keys


def test_keys_that_are_saved_at_once_are_all_kept(tmp_path):
    keys, names = Keys(tmp_path / "keys.json", {}), [f"provider{number}" for number in range(8)]
    with ThreadPoolExecutor(len(names)) as pool:
        list(pool.map(lambda name: keys.save(name, "http://127.0.0.1/v1", f"key of {name}"), names))
    assert sorted(keys.saved_values()) == [f"key of {name}" for name in names]
