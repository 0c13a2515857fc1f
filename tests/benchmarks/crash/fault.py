"""The error that the crash and soak checks raise."""


class Fault(Exception):
    """A failed check. `kind` names the guarantee that broke, and `evidence` says what was seen."""

    def __init__(self, kind, evidence):
        super().__init__(f"{kind}: {evidence}")
        self.kind, self.evidence = kind, evidence
