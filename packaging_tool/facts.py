"""Evidence without words. `report/` has a phrase for each kind."""


class Fact:
    """Something found out: its kind, and the files, names and numbers that it is about."""

    def __init__(self, kind: str, /, **details: object) -> None:
        self.kind, self.details = kind, details

    def __repr__(self) -> str:
        return f"Fact({self.kind!r}, {self.details})"
