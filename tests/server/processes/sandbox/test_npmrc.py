NPMRC = """\
registry=https://me:hush@mirror.test/\r
//mirror.test/:_authToken=hush
_password=hush
key=hush
https-proxy=http://me:hush@proxy.test
@ours:registry = https://ours.test/
ignore-scripts=true\r
"""
SHOW = "cat ~/.npmrc $NPM_CONFIG_USERCONFIG | tr -d '\\r'; echo end"


async def test_commands_get_the_registry_and_switches_but_no_login(jail):
    jail.put(jail.user / ".npmrc", NPMRC)
    assert await jail.run(SHOW) == (
        "registry=https://mirror.test/\n@ours:registry = https://ours.test/\nignore-scripts=true\nend\n"
    )


async def test_a_file_that_the_user_hides_gives_nothing(new_jail):
    jail = new_jail(hidden=("~/.npmrc",))
    jail.put(jail.user / ".npmrc", NPMRC)
    assert await jail.run(SHOW) == "end\n"
