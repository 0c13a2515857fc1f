"""A broken promise."""


class Fault(Exception):
    """`kind` names the promise, and `evidence` says what was seen."""

    def __init__(self, kind, evidence):
        super().__init__(f"{kind}: {evidence}")
        self.kind, self.evidence = kind, evidence
