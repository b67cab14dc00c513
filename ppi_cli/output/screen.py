"""What the place that shows a table can do."""

import os
import textwrap
from dataclasses import dataclass
from functools import cache
from typing import Self

from rich.color import ColorSystem
from rich.console import Console
from rich.style import Style


@dataclass(frozen=True)
class Screen:
    """The default is a file or a pipe: no width to fit, and no styles."""

    width: int | None = None
    styled: bool = False
    encoding: str = "utf-8"

    @classmethod
    def of_stdout(cls) -> Self:
        console = Console()
        if not console.is_terminal:
            return cls(encoding=console.encoding)
        styled = not (os.environ.get("NO_COLOR") or console.is_dumb_terminal or console.legacy_windows)
        return cls(console.width, styled, console.encoding)

    @property
    def unicode(self) -> bool:
        return self.encoding.startswith("utf")

    def paint(self, text: str, style: str) -> str:
        return _template(style).format(text) if self.styled and style and text else text

    def wrap(self, sentence: str, style: str = "") -> list[str]:
        """Lines that fit, broken only at spaces so that numbers and flags stay whole."""
        lines = [sentence]
        if self.width:
            lines = textwrap.wrap(sentence, self.width, break_long_words=False, break_on_hyphens=False)
        return [self.paint(line, style) for line in lines]


@cache
def _template(style: str) -> str:
    return Style.parse(style).render("{}", color_system=ColorSystem.STANDARD)
