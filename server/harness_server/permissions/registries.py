"""The package registries whose several hosts are offered as one choice."""

_HOSTS = {
    "PyPI": ("pypi.org", "files.pythonhosted.org"),
    "npm": ("registry.npmjs.org", "registry.yarnpkg.com"),
    "crates.io": ("crates.io", "index.crates.io", "static.crates.io"),
    "Go modules": ("proxy.golang.org", "sum.golang.org"),
    "Maven Central": ("repo.maven.apache.org", "repo1.maven.org"),
    "RubyGems": ("rubygems.org", "index.rubygems.org"),
    "GitHub": (
        "github.com",
        "codeload.github.com",
        "raw.githubusercontent.com",
        "objects.githubusercontent.com",
        "release-assets.githubusercontent.com",
    ),
}


def find(host: str) -> tuple[str, tuple[str, ...]] | None:
    """Returns the name and the hosts of the registry that a canonical host belongs to."""
    return next((each for each in _HOSTS.items() if host in each[1]), None)
