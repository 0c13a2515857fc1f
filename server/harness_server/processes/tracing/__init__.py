"""Learns what a sandboxed command writes from the command itself, through seccomp notifications, on Linux.

A filter (`syscalls`) holds each system call that could change a file. The session's tracer, a process of its
own (`__main__`), works out the path (`writes`), saves the old content (`recorder`) and lets the call go on.
It appends what it learns to files (`segments`), which the daemon reads into the log (`trace`).

This is a safety net and no security boundary: another thread can change a path after it has been read.
"""
