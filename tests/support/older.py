"""Preludes for `box.start` that make the daemon act as an older release."""

OLD = "import harness_protocol; harness_protocol.VERSION = '0.0.1'"
# Takes away what a later release added: two methods, and every `jobs` param.
WITHOUT_JOBS = """
from harness_protocol.errors import InvalidParams
from harness_protocol.methods import METHODS
from harness_server.api import jsonrpc
del METHODS["job/list"], METHODS["session/search"]
def params_of(request, method, decode=jsonrpc.params_of):
    if "jobs" in request.params:
        raise InvalidParams("`jobs` is not a param.")
    return decode(request, method)
jsonrpc.params_of = params_of
"""
