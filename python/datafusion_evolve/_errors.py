"""The exceptions of PEP 249, and three of our own."""

import builtins

from ._plan import Plan, Step


class Warning(builtins.Warning):
    """Required by PEP 249, and never raised."""


class Error(Exception):
    """The base of all our errors."""


class InterfaceError(Error):
    """The connection or cursor is closed, or otherwise cannot be used."""


class DatabaseError(Error):
    """A statement failed. Except after an `UnknownOutcomeError`, its table is as it was."""


class DataError(DatabaseError):
    """A value could not be computed, converted or stored."""


class OperationalError(DatabaseError):
    """A catalog or file store failed, or a table's file is damaged."""


class IntegrityError(DatabaseError):
    """The change would harm the table."""


class InternalError(DatabaseError):
    """DataFusion met a fault of its own."""


class ProgrammingError(DatabaseError):
    """The statement, its parameters or a setting is wrong, or names what does not exist."""


class NotSupportedError(DatabaseError):
    """The statement, table or catalog needs a feature that this package lacks."""


class BlockedError(IntegrityError):
    """The plan has steps that are blocked or lack their `ALLOW`. Nothing was changed."""

    def __init__(self, message: str, plan: Plan) -> None:
        # Both are arguments, so that the error can be pickled.
        super().__init__(message, plan)
        self.plan = plan

    @property
    def steps(self) -> tuple[Step, ...]:
        """Every step of the plan, those that could run included."""
        return self.plan.steps

    def __str__(self) -> str:
        return str(self.args[0])


class ConflictError(OperationalError):
    """Another writer changed the table first, or `EXPECT VERSION` no longer holds. Nothing was changed."""


class UnknownOutcomeError(OperationalError):
    """A commit was sent, and may or may not have landed. Look at the table before trying again."""
