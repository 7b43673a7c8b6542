"""The settings of stochastic variational inference."""

import os
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from typing import Any

from ppl_models.arguments import positive_number, settle, whole_number
from ppl_models.bound import Bases
from ppl_models.errors import Option, OptionError

from ...runtime.backend import device_name
from ..checkpoint import bases_in, check_arguments
from ..method import Method
from .own import name_of

GUIDES = ("normal", "low_rank", "amortized")
#: A saved fit holds no code, so it names a user's guide behind this prefix.
OWN_GUIDE = "your own: "


@dataclass(frozen=True)
class Settings(Method):
    """The arguments of `SVI`, checked."""

    steps: int | None = None
    batch_size: int | None = None
    draws: int | None = None
    checkpoint: str | os.PathLike[str] | None = None
    _: KW_ONLY
    guide: str | Callable[..., Any] = "normal"
    callback: Callable[[int, float], Any] | None = None
    learning_rate: float = 0.1
    restarts: int | None = None
    tolerance: float = 1e-3
    checkpoint_every: int | None = None
    device: str = "cpu"
    compiled: bool = True

    def __post_init__(self) -> None:
        for name in ("steps", "batch_size", "draws", "restarts", "checkpoint_every"):
            if (value := getattr(self, name)) is not None:
                settle(self, **{name: whole_number(name, value, minimum=0 if name == "draws" else 1)})
        settle(
            self,
            learning_rate=positive_number("learning_rate", self.learning_rate),
            tolerance=positive_number("tolerance", self.tolerance),
            device=device_name(self.device),
            compiled=bool(self.compiled),
        )
        check_arguments(self.checkpoint, self.checkpoint_every)
        if not (self.callback is None or callable(self.callback)):
            raise ValueError(f"callback must be a function of (step, elbo), not {self.callback!r}.")
        if not (callable(self.guide) or self.guide in GUIDES or self._guide_was_not_saved):
            raise OptionError(
                Option("guide"),
                f" must be {', '.join(map(repr, GUIDES))}, a Pyro guide or an AutoGuide class, "
                f"not {self.guide!r}.",
            )

    @property
    def _guide_was_not_saved(self) -> bool:
        return isinstance(self.guide, str) and self.guide.startswith(OWN_GUIDE)

    def bases(self) -> Bases:
        return bases_in(self.checkpoint, "SVI")

    def settings(self) -> dict[str, Any]:
        return super().settings() | {
            "checkpoint": None if self.checkpoint is None else os.fspath(self.checkpoint),
            "guide": self.guide if isinstance(self.guide, str) else OWN_GUIDE + name_of(self.guide),
            "callback": None,
        }
