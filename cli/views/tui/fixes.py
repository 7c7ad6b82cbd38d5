"""A suggested layout, beside today's."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import zip_longest
from typing import TYPE_CHECKING

from rich.text import Text

from structprof.cli.views.members import Piece, suggested_pieces
from structprof.cli.views.names import shorten
from structprof.cli.views.tui.listing import Row, fixed
from structprof.cli.views.tui.page import STYLES, Page, label
from structprof.errors import StructprofError

if TYPE_CHECKING:
    from structprof.c2c.advice.model import Suggestion
    from structprof.cli.views.tui.subject import Subject


def show_fix(page: Page, subject: "Subject", wanted: Callable[["Suggestion"], bool]) -> None:
    try:
        found = next(filter(wanted, subject.suggestions), None)
    except StructprofError as error:
        page.tell(str(error))
        return
    if found is None:
        page.tell("There is nothing to fix here.")
    else:
        page.app.push_screen(FixPage(found, subject))


class FixPage(Page):
    def __init__(self, suggestion: "Suggestion", subject: "Subject") -> None:
        super().__init__(f"Fix for {suggestion.subject}")
        self._suggestion = suggestion
        self._profile = subject.profile

    def intro(self) -> Text:
        from structprof.cli.views.suggestions import facts_of

        facts = facts_of(self._suggestion, self._profile.source)
        return Text("\n").join(
            label(f"{heading}: ", "bold") + label(text) for heading, text in facts
        )

    def columns(self, width: int) -> str:
        before, after = self._suggestion.before, self._suggestion.after
        if not (before and after):
            return ""
        return (
            f"Today: {before.size} bytes".ljust(width // 2 + 1) + f"Suggested: {after.size} bytes"
        )

    def rows(self) -> Sequence[Row]:
        before, after = self._suggestion.before, self._suggestion.after
        if not (before and after):
            return [fixed(label("No new layout is suggested.", "dim"), is_stop=False)]
        size, rows = self._profile.line_size, []
        sides = suggested_pieces(before), suggested_pieces(after)
        for line in sorted({piece.offset // size for side in sides for piece in side}):
            rule = f"── cacheline {line} "
            rows.append(Row(partial(_rule, rule), is_stop=False))
            on_line = ([one for one in side if one.offset // size == line] for side in sides)
            for pair in zip_longest(*on_line):
                words = " ".join(piece.name for piece in pair if piece)
                rows.append(Row(partial(_draw, pair), words))
        return rows


def _rule(text: str, width: int) -> Text:
    return label(text.ljust(width - 1, "─"), "dim")


def _draw(pair: tuple[Piece | None, ...], width: int) -> Text:
    half = width // 2 - 1
    sides = []
    for piece in pair:
        side = Text()
        if piece:
            mark, note = "*" if piece.is_changed else " ", f" ({piece.note})" if piece.note else ""
            name = shorten(piece.name, half - 14 - len(note))
            side = label(
                f"{piece.place[0]:>6} {piece.place[1]:>5} {mark}{name}{note}", STYLES[piece.use]
            )
        side.truncate(half, pad=True)
        sides.append(side)
    return label("│ ", "dim").join(sides)
