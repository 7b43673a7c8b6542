"""``python -m benchmarks [NAME ...]`` prints a Markdown table for each benchmark named, or for all."""

import argparse
import time
from importlib import import_module

NAMES = (
    "likelihood_race",
    "sweep_rate",
    "sampler_speed",
    "slowest_value",
    "baskets",
    "mcmm_gradient",
    "svi_speed",
    "waiting_times",
    "held_out",
    "other_tables",
    "default_answer",
    "causes",
    "known_causes",
    "coverage",
    "tall_coverage",
    "modes",
    "false_absences",
    "repeat_visits",
    "simulated_surveys",
    "covariates",
    "effect_bands",
    "places",
    "whole_surveys",
    "field_bands",
    "scale",
    "scale_fits",
)


def print_table(name: str) -> None:
    module, began = import_module(f"benchmarks.{name}"), time.perf_counter()
    print(f"\n## {name}\n\n{module.__doc__.splitlines()[0]}\n")
    heading = None
    for row in module.run():
        if heading != list(row):
            print(f"{'' if heading is None else chr(10)}| {' | '.join(row)} |\n|{'---|' * len(row)}")
            heading = list(row)
        print(f"| {' | '.join(map(str, row.values()))} |", flush=True)
    print(f"\n({time.perf_counter() - began:.0f} s)")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(NAMES))
    names = parser.parse_args().names or NAMES
    if unknown := set(names) - set(NAMES):
        parser.error(f"no benchmark is called {', '.join(sorted(unknown))}")
    for name in names:
        print_table(name)
