"""The environment variables that send a command's programs through its proxy."""

from collections.abc import Mapping

# The session's own loopback, which programs reach directly.
LOOPBACK = ("localhost", "127.0.0.1", "::1", "0.0.0.0")

# A tool's own variable wins over a proxy in its config file, which the sandbox could not reach.
_PROXY = (
    *("HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy"),
    *("npm_config_proxy", "npm_config_https_proxy", "pnpm_config_proxy", "pnpm_config_https_proxy"),
    *("YARN_HTTP_PROXY", "YARN_HTTPS_PROXY", "PIP_PROXY", "CARGO_HTTP_PROXY"),
)
_NO_PROXY = ("NO_PROXY", "no_proxy", "npm_config_noproxy")
# The session's values of these are dropped in any case of letters, since they may hold a password.
_REPLACED = {name.lower() for name in (*_PROXY, *_NO_PROXY, "ALL_PROXY", "FTP_PROXY")}
# By default these tools give up sooner than a person answers. The command's own timeout still holds.
_TIMEOUTS = {
    "PIP_DEFAULT_TIMEOUT": "3600",
    "UV_HTTP_TIMEOUT": "3600",
    "UV_HTTP_CONNECT_TIMEOUT": "3600",
    "CARGO_HTTP_TIMEOUT": "3600",
    "npm_config_fetch_timeout": "3600000",
}
# A tool's search for its own updates would raise a question that the task does not need.
_NO_UPDATE_CHECKS = {"PIP_DISABLE_PIP_VERSION_CHECK": "1", "npm_config_update_notifier": "false"}
# JAVA_TOOL_OPTIONS would reach every JVM, but each would then print it, which breaks scripts and tests.
_JAVA = ("MAVEN_OPTS", "GRADLE_OPTS", "JAVA_OPTS")


def through_proxy(given: Mapping[str, str], port: int) -> dict[str, str]:
    url = f"http://127.0.0.1:{port}"
    kept = {name: value for name, value in given.items() if name.lower() not in _REPLACED}
    env = _TIMEOUTS | _NO_UPDATE_CHECKS | kept
    env |= dict.fromkeys(_PROXY, url) | dict.fromkeys(_NO_PROXY, ",".join(LOOPBACK))
    env["NODE_USE_ENV_PROXY"] = "1"
    # With PIP_PROXY set, pip no longer reads these two.
    if bundle := given.get("REQUESTS_CA_BUNDLE") or given.get("CURL_CA_BUNDLE"):
        env.setdefault("PIP_CERT", bundle)
    java = (
        f"-Dhttp.proxyHost=127.0.0.1 -Dhttp.proxyPort={port} "
        f"-Dhttps.proxyHost=127.0.0.1 -Dhttps.proxyPort={port}"
    )
    env |= {name: f"{given.get(name, '')} {java}".lstrip() for name in _JAVA}
    # Maven 3.9 ignores Java's proxy settings without this.
    env["MAVEN_OPTS"] += " -Daether.connector.http.useSystemProperties=true"
    count = given.get("GIT_CONFIG_COUNT", "")
    index = int(count) if count.isdecimal() else 0
    return env | {
        "GIT_CONFIG_COUNT": str(index + 1),
        f"GIT_CONFIG_KEY_{index}": "http.proxy",
        f"GIT_CONFIG_VALUE_{index}": url,
    }
