"""Both models on images that need no download, damaged so that the right answer is known."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import partial
from itertools import count
from pathlib import Path
from textwrap import fill
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure

from ppl_models import MCMM, AspectBernoulli, BinaryMatrix, datasets

from ..analysis.noise import denoise
from ..diagnostics.display import LINE_WIDTH
from ..fitting import fit
from ..methods.modes import EM, MAP
from ..plots.appearance import ALERT, REFERENCE
from ..plots.canvas import MEDIUM
from ..result import Fit
from ..runtime.files import replacing
from ..runtime.job import Job
from .folder import claimed
from .messages import as_typed, say
from .options import ReportOptions
from .outputs import REPORT
from .training import write_results

PICTURE = "picture.png"
DAMAGED_SHARE, WORST_LOSS = 0.7, 0.8
#: The picture has the first image of each digit that lost more of its ink than this.
SHOWN_LOSS = 0.4
FLIPPED_SHARE = 0.1


class Strip(NamedTuple):
    """A line of the picture: images (n, pixel) of probabilities, or of weights from -1 to 1."""

    name: str
    images: np.ndarray
    is_signed: bool = False
    notes: Sequence[str] = ()


class Showing(NamedTuple):
    result: Fit
    page: ReportOptions
    sentence: str
    strips: list[Strip]


def _lost_ink(fitted: Callable[..., Fit], rng: np.random.Generator) -> Showing:
    digits = datasets.digits()
    whole, n_images = digits.codes() == 1, digits.shape[0]
    rates = rng.uniform(0, WORST_LOSS, n_images) * (rng.random(n_images) < DAMAGED_SHARE)
    left = whole & (rng.random(whole.shape) > rates[:, None])
    damaged = BinaryMatrix(
        left, attributes=digits.attributes, metadata=digits.metadata, image_shape=digits.image_shape
    )
    result = fitted(AspectBernoulli(12), damaged, EM())
    chances = denoise(result).to_numpy()
    erased, restored = whole & ~left, (chances > 0.5) & ~left
    sentence = (
        f"We erased {erased.sum():,} pixels of ink from {n_images:,} handwritten digits. From the damaged "
        f"images alone, the phantom of Aspect Bernoulli put the loss at {chances[~left].sum():,.0f} and "
        f"restored the {restored.sum():,} that it thought likely, "
        f"{(restored & erased).sum() / max(restored.sum(), 1):.0%} of them rightly "
        f"(blind guesses: {erased[~left].mean():.0%})."
    )
    hit = np.flatnonzero(erased.sum(1) > SHOWN_LOSS * whole.sum(1))
    shown = hit[np.unique(digits.metadata["digit"].to_numpy()[hit], return_index=True)[1]]
    # The most used aspects, and the last, which is the phantom if there is one.
    aspects = [*range(len(shown) - 1), -1]
    kinds = ["phantom" if kind else "" for kind in result.core.phantom_kinds[aspects]]
    strips = [
        Strip("Original,\nnever shown", whole[shown]),
        Strip("Damaged", left[shown]),
        Strip("Restored", chances[shown]),
        Strip("Some aspects\nthat it learned", result.params["profiles"].to_numpy()[aspects], notes=kinds),
    ]
    return Showing(
        result, ReportOptions("Damaged digits: Aspect Bernoulli", group_by="digit"), sentence, strips
    )


def _combined_causes(fitted: Callable[..., Fit], rng: np.random.Generator) -> Showing:
    noisy = datasets.squares(copies=20, flip=FLIPPED_SHARE, seed=int(rng.integers(2**31)))
    whole = datasets.squares(copies=20).codes()
    result = fitted(MCMM(6), noisy, MAP())
    rebuilt, shown = denoise(result).to_numpy(), slice(9)
    activities, weights = (result.params[name].to_numpy() for name in ("memberships", "profiles"))
    sentence = (
        f"Each of {len(whole)} images has a left and a right square, and we flipped "
        f"{(noisy.codes() != whole).sum():,} of their pixels. MCMM explained an image by "
        f"{(activities > 0.5).sum(1).mean():.1f} of its 6 causes on average, and rebuilt them all with "
        f"{((rebuilt > 0.5) != whole).sum():,} of {whole.size:,} pixels wrong."
    )
    first, second = np.argsort(-activities[shown], axis=1)[:, :2].T
    strips = [
        Strip("Noisy image", noisy.codes(shown)),
        Strip("Its most\nactive cause", weights[first], is_signed=True),
        Strip("+ its second", weights[second], is_signed=True),
        Strip("= rebuilt", rebuilt[shown]),
    ]
    return Showing(result, ReportOptions("Noisy squares: MCMM", group_by="left"), sentence, strips)


SHOWINGS = {"aspect-bernoulli": _lost_ink, "mcmm": _combined_causes}


def run(out: Path, job: Job, force: bool) -> None:
    folders, endings = _folders(out, force), []
    fitted = partial(fit, seed=job.seed, progress=job.show_progress, n_jobs=job.n_jobs)
    with ExitStack() as held:
        claims = [held.enter_context(claimed(folder, "demo", force, others=[PICTURE])) for folder in folders]
        if job.show_progress:
            say("The first run compiles the solvers, and so takes longer than later ones.")
        for folder, claim, make in zip(folders, claims, SHOWINGS.values(), strict=True):
            showing = make(fitted, job.rng("demo"))
            print(showing.result.headline, showing.result.diagnostics().spelled(as_typed), "", sep="\n")
            write_results(showing.result, None, showing.page, claim, job)
            with replacing(folder / PICTURE) as temporary:
                _picture(showing).savefig(temporary, format="png", dpi=110)
            endings.append(f"{fill(showing.sentence, LINE_WIDTH)}\n  See {folder / PICTURE}\n")
    print(*endings, sep="\n")
    print("Reports, each beside its saved fit and tables:", *(each / REPORT for each in folders), sep="\n  ")


def _picture(showing: Showing) -> Figure:
    strips, shape = showing.strips, showing.result.data.image_shape or ()
    figure = Figure((8.4, 0.8 + 0.76 * len(strips)), layout="constrained")
    figure.suptitle(fill(showing.sentence, 120), x=0.01, ha="left", fontsize=MEDIUM)
    for line, strip in zip(
        figure.subplots(len(strips), len(strips[0].images), squeeze=False), strips, strict=True
    ):
        line[0].set_ylabel(strip.name, rotation=0, ha="right", va="center", fontsize=MEDIUM)
        colors, low = ("RdBu_r", -1) if strip.is_signed else ("Greys", 0)
        for ax, image in zip(line, strip.images, strict=True):
            ax.imshow(image.reshape(shape), colors, vmin=low, vmax=1)
            ax.set(xticks=[], yticks=[])
            ax.spines[:].set_color(REFERENCE)
        for ax, note in zip(line, strip.notes, strict=False):
            ax.text(
                0.5, 0.5, note, ha="center", va="center", color=ALERT, size=MEDIUM, transform=ax.transAxes
            )
    is_signed = any(strip.is_signed for strip in strips)
    key = (
        "A cause says on (red), off (blue) or don't care (white)."
        if is_signed
        else "Darker is likelier ink. The phantom is a blank aspect, which accounts for what was erased."
    )
    figure.supxlabel(key, x=0.99, ha="right", fontsize=MEDIUM, color="0.35")
    return figure


def _folders(out: Path, force: bool) -> list[Path]:
    """A folder for each fit. A repeat gets numbered ones, so that it neither fails nor replaces anything."""
    for repeat in count(1):
        folders = [out / (name if repeat == 1 else f"{name}-{repeat}") for name in SHOWINGS]
        if force or not any(folder.exists() for folder in folders):
            break
    return folders
