"""Decides whether a web fetch may run, as a pure function of the host and the policy."""

from harness_server.permissions import hosts
from harness_server.permissions.access import Fetch
from harness_server.permissions.host_patterns import covers, names_one_host
from harness_server.permissions.policy import Policy, Verdict, by_rule


def decide_fetch(fetch: Fetch, policy: Policy, tool: str) -> Verdict:
    host, reached = fetch.host, (fetch.host, *fetch.addresses)
    spellings = list(dict.fromkeys((*reached, *map(hosts.embedded_ipv4, reached))))
    restrictions = [
        by_rule(rule, each if each == host else f"{each}, where {host} leads")
        for rule in policy.restrictions("fetch")
        for each in spellings
        if covers(rule, each, fetch.port)
    ]
    if restrictions and restrictions[0].action == "deny":
        return restrictions[0]
    if policy.confined:
        return Verdict("deny", "this session is confined to its project, and fetches nothing")
    allows = [rule for rule in policy.select("allow", "fetch") if covers(rule, host, fetch.port)]
    # A grant cannot allow a private host: its approval did not say so, and DNS may have changed.
    named = any(names_one_host(rule) and not rule.granted for rule in allows)
    if (private := next(filter(hosts.is_private, reached), None)) and not named:
        what = f"{host} is" if private == host else f"{host} leads to {private}, which is"
        wanted = hosts.with_port(host, fetch.port)
        return Verdict(
            "deny", f"{what} not a public address, so it needs fetch({wanted}) in `permissions.allow`"
        )
    if restrictions:
        return restrictions[0]
    if rule := next(iter(allows), None) or policy.tool_rule("allow", tool):
        return by_rule(rule, host)
    if policy.mode == "full-access":
        return Verdict("allow", "the session is in full-access mode")
    return Verdict("ask", f"it sends a request to {host}", grants=(f"fetch({host})",))
