"""Limits on a command's memory and processes, so that a runaway ends and the machine goes on.

Usage is sampled, because no kernel limit fits: RLIMIT_AS counts address space that JVMs, Go and Chromium only
reserve, RLIMIT_NPROC does not bind root, and a writable cgroup is often missing.
"""
