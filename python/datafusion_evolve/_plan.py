"""Plans, and how they show: as a diff."""

from collections.abc import Iterator
from dataclasses import dataclass
from html import escape
from typing import Literal

_ADDING = {"create_table", "add_column", "restore_column", "add_partition_field"}
_DROPPING = {"drop_table", "delete_column", "remove_partition_field", "remove_property"}
_KINDS = {"+": "add", "-": "drop", "~": "change", "!": "stop"}
_REFUSALS = {"needs_allow": "needs ALLOW", "blocked": "blocked"}

# Text keeps the page's colour and tints are translucent, so that no theme need be detected.
_STYLE = """<style>
.evolve-plan{font:13px/1.45 system-ui,sans-serif;margin:4px 0}
.evolve-plan .ev-title{padding:2px 0 6px}
.evolve-plan .ev-steps{display:inline-grid;grid-template-columns:auto auto auto 1fr;row-gap:2px;max-width:100%}
.evolve-plan .ev-step{display:grid;grid-column:1/-1;grid-template-columns:subgrid;column-gap:14px;
padding:3px 12px 3px 8px;border-left:4px solid rgb(var(--tint));background:rgba(var(--tint),.13);
font-family:ui-monospace,Menlo,Consolas,monospace;white-space:pre-wrap;overflow-wrap:anywhere}
.evolve-plan .ev-add{--tint:46,160,67}
.evolve-plan .ev-drop{--tint:248,81,73}
.evolve-plan .ev-change{--tint:56,139,253}
.evolve-plan .ev-stop{--tint:227,148,0;background:rgba(var(--tint),.22)}
.evolve-plan .ev-op,.evolve-plan .ev-old{opacity:.75}
.evolve-plan .ev-op{white-space:nowrap}
.evolve-plan .ev-note{grid-column:2/-1;font-family:system-ui,sans-serif;opacity:.85;max-width:100ch}
.evolve-plan .ev-badge{font:600 11px/1.6 system-ui,sans-serif;color:#000;background:#f0b232;border-radius:3px;
padding:1px 5px;margin-left:10px;white-space:nowrap}
.evolve-plan .ev-blocked{color:#fff;background:#c9252d}
</style>"""


@dataclass(frozen=True)
class Step:
    """One row of a plan."""

    op: str
    name: str | None
    old_value: str | None
    new_value: str | None
    status: Literal["ok", "needs_allow", "blocked", "applied"]
    note: str | None
    hazards: tuple[str, ...]


@dataclass(frozen=True)
class Plan:
    """What one statement does, or would do, to one table."""

    table: str
    base_version: str | None
    """The table's version before the steps, for `EXPECT VERSION`. None if it did not exist."""
    steps: tuple[Step, ...]

    @property
    def can_run(self) -> bool:
        """Whether no step is blocked or short of an `ALLOW`."""
        return not any(step.status in _REFUSALS for step in self.steps)

    def __str__(self) -> str:
        return "\n".join([f"{self.table}: {_summary(self)}", *(line for step in self.steps for line in _lines(step))])

    def _repr_html_(self) -> str:
        title = f'<div class="ev-title"><b>{escape(self.table)}</b>: {_summary(self)}</div>'
        steps = f'<div class="ev-steps" role="list">{"".join(map(_html, self.steps))}</div>' if self.steps else ""
        # The two other classes keep MathJax from reading the text between two $ as a formula.
        return f'{_STYLE}<div class="evolve-plan tex2jax_ignore mathjax_ignore">{title}{steps}</div>'


def _summary(plan: Plan) -> str:
    if not plan.steps:
        return "no changes"
    count = f"{len(plan.steps)} step{'s' * (len(plan.steps) > 1)}"
    if refused := sum(step.status in _REFUSALS for step in plan.steps):
        return f"{refused} of {count} cannot run"
    return f"{count} {'applied' if plan.steps[0].status == 'applied' else 'planned'}"


def _sign(step: Step) -> str:
    if step.status in _REFUSALS:
        return "!"
    if step.op in _ADDING:
        return "+"
    return "-" if step.op in _DROPPING else "~"


def _values(step: Step) -> list[str]:
    """The value that comes or goes, or else the old one and the new."""
    # A rename's old name stands beside it already.
    values = ["" if step.op.startswith("rename_") else step.old_value, step.new_value]
    if step.op in _ADDING | _DROPPING:
        return [value for value in values if value is not None]
    return ["(none)" if value is None else value for value in values]


def _lines(step: Step) -> Iterator[str]:
    refusal = f"[{_REFUSALS[step.status]}]" if step.status in _REFUSALS else None
    yield " ".join(filter(None, [_sign(step), step.op, step.name, " -> ".join(_values(step)).lstrip(), refusal]))
    if step.note:
        yield f"    {step.note}"


def _html(step: Step) -> str:
    sign, values = _sign(step), [escape(value) for value in _values(step)]
    change = f'<span class="ev-old">{values[0]} &rarr;</span> {values[1]}' if len(values) == 2 else "".join(values)
    if step.status in _REFUSALS:
        change += f'<span class="ev-badge ev-{step.status}">{_REFUSALS[step.status]}</span>'
    note = f'<span class="ev-note">{escape(step.note)}</span>' if step.note else ""
    return (
        f'<div class="ev-step ev-{_KINDS[sign]}" role="listitem"><b>{sign}</b>'
        f'<span class="ev-op">{escape(step.op)}</span><b>{escape(step.name or "")}</b><span>{change}</span>{note}</div>'
    )
