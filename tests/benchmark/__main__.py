"""Prints the table, and exits 1 if a figure misses what it must reach."""

import asyncio
import sys

from benchmark import costs, limits, loads, waits

MEASURES = (*waits.MEASURES, *costs.MEASURES, *loads.MEASURES, limits.limits)


async def main(names):
    known = {each.__name__: each for each in MEASURES}
    if unknown := set(names) - set(known):
        sys.exit(f"No measure is called {', '.join(unknown)}. There are: {', '.join(known)}")
    print("| Measure | Result | Must reach | Goal | From |\n|---|---|---|---|---|")
    has_missed = False
    for name in names or known:
        for row in await known[name]():
            is_miss = row.must is not None and row.figure > row.must
            has_missed |= is_miss
            result = f"{row.figure:.2f}{row.unit}{' MISSED' * is_miss}"
            must = "" if row.must is None else f"{row.must:g}{row.unit}"
            print(f"| {row.measure} | {result} | {must} | {row.goal} | {row.detail} |", flush=True)
    return int(has_missed)


sys.exit(asyncio.run(main(sys.argv[1:])))
