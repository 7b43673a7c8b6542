"""The progress bar, which is also how work in other threads learns that it should stop."""

import warnings
from typing import Any, Self


class Abandoned(Exception):
    """Raised in a worker thread after the fit that started it has ended, by Ctrl-C for one."""


class Progress:
    """A bar on standard error or in a notebook. A copy sent to another process is silent."""

    def __init__(self, label: str = "", total: float | None = None, show: bool = False) -> None:
        self._closed = False
        self._bar: Any = None
        if show:
            with warnings.catch_warnings():
                # Without ipywidgets tqdm warns, and then draws a good text bar.
                warnings.filterwarnings("ignore", "IProgress not found")
                from tqdm.auto import tqdm

            layout = "{desc}: {percentage:3.0f}%|{bar}| {elapsed}{postfix}" if total else None
            self._bar = tqdm(desc=label, total=total, leave=False, bar_format=layout, miniters=0)

    def advance(self, amount: float = 1, status: str | None = None) -> None:
        if self._closed:
            raise Abandoned
        if self._bar is not None:
            if status is not None:
                self._bar.set_postfix_str(status, refresh=False)
            self._bar.update(amount)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._closed = True
        if self._bar is not None:
            self._bar.close()

    def __reduce__(self) -> tuple[Any, ...]:
        return Progress, ()
