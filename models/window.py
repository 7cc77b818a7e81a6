"""What is known of a model's context window, and what replies and refusals add to that.

A `size` is in tokens as we estimate them. All else is in the server's tokens.
"""

import math
from dataclasses import dataclass, field
from typing import Any

from mullover.models.overflow import MOST_FOR_A_REPLY, Overflow

MARGIN = 0.95
_REPLY_SHARE, _REPLY = 8, 8192  # Without max_tokens, a reply gets an eighth, and at most this.
_TELLING = 256  # The count of a shorter prompt is mostly that of the server's template.
_DENSEST = 3.5  # A token for each byte. A higher count is of something else, such as a search.
_SMALL_WINDOW = 2000


@dataclass
class Window:
    reported: int = 0  # By the server, when it was asked.
    stated: int = 0  # In a refusal.
    assumed: int = 0  # Set for a server that drops the start of a long prompt without saying so.
    reserved: int = 0  # For the reply, as a refusal said.
    taken: float = 0  # The longest prompt that was.
    refused: float = 0  # The shortest prompt whose refusal no known window explains.
    density: float = 1  # The server's tokens for one of ours.
    measured_at: int = 0  # The size of the prompt that gave the density.
    asks: int = 0
    settled: bool = False  # Whether there is no use in asking the server again.
    asking: dict[None, Any] = field(default_factory=dict, repr=False)

    def limit(self, window: int, max_tokens: int, max_context: int | None = None) -> int | None:
        """The size that a prompt may have, in `window` unless a refusal has stated another."""
        limits: list[float] = [max_context] if max_context else []
        if window := self.stated or window:
            reply = max_tokens or self.reserved
            if not 0 < reply <= window * MOST_FOR_A_REPLY:
                reply = min(window // _REPLY_SHARE, _REPLY)
            limits.append(window - reply)
        if self.refused:
            limits.append(self._between())
        return int(min(limits) * MARGIN / self.density) if limits else None

    def took(self, size: int, counted: int) -> None:
        self._calibrate(size, counted)
        self.taken = max(self.taken, size * self.density)
        if self.taken >= self.refused:
            self.refused = 0

    def read(self, size: int, overflow: Overflow, max_tokens: int) -> None:
        """Keep the numbers of a refusal."""
        self.stated = overflow.window or self.stated
        self.reserved = overflow.reply or self.reserved
        self._calibrate(size, overflow.prompt or overflow.total - max_tokens)

    def bound(self, size: int) -> None:
        """A prompt that seemed to fit was refused."""
        tokens = size * self.density
        if size < _TELLING or tokens < self.taken / 2:  # Its length cannot be the whole cause.
            return
        self.refused = min(self.refused or tokens, tokens)
        if self.taken >= self.refused:
            self.taken = self.refused * 0.75

    def _between(self) -> float:
        """The longest prompt that was taken, if near the refused one. Else a step of a bisection,
        so that the limit grows back as longer prompts are taken."""
        if self.taken >= self.refused / 2:
            return self.taken
        return min(math.sqrt(max(self.taken, _SMALL_WINDOW) * self.refused), self.refused * 0.6)

    def _calibrate(self, size: int, counted: int) -> None:
        """The density rises at once, and falls only on the word of a prompt of a like size."""
        if size < _TELLING or counted < size / 4:  # Some servers report a made-up count.
            return
        density = min(max(counted / size, 1), _DENSEST)
        if density > self.density or size >= self.measured_at / 2:
            self.density, self.measured_at = density, size
