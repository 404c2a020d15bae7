"""How many of ESPnet1's ASR recipes and configs asrkit takes, by the checks of `asrkit adopt`.

python benchmarks/espnet1_recipes.py ESPNET_CHECKOUT
"""

import argparse
from collections import Counter, defaultdict
from pathlib import Path

from asrkit.commands.catalog import check_arguments
from asrkit.commands.recipes.recipe_review import Review
from asrkit.recipes.gaps import Kind
from asrkit.report.tables import table


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkout", type=Path, help="a directory with egs/*/asr1; it is only read")
    recipes = sorted(path.parent for path in parser.parse_args().checkout.glob("egs/*/asr1/run.sh"))
    if not recipes:
        parser.error("there is no egs/*/asr1/run.sh in it")

    having: Counter[Kind] = Counter()
    ready = 0
    causes: dict[str, Counter[str | None]] = defaultdict(Counter)
    for recipe in recipes:
        review = Review(recipe, check_arguments)
        gaps = review.gaps()
        kinds = {gap.kind for gap in gaps}
        having.update(kinds)
        ready += kinds.isdisjoint({Kind.LACKING, Kind.REFUSED})
        for kind in (Kind.LACKING, Kind.REFUSED, Kind.ABSENT):
            if names := [gap.what for gap in gaps if gap.kind is kind]:
                print(f"{recipe.parent.name}: {kind.name.lower()}: {', '.join(names)}")
        for config, use in review.configs():
            causes[use][review.refusal(config, use)] += 1

    print(f"\nOf {len(recipes)} recipes, {len(recipes) - having[Kind.LACKING]} call only what")
    print(f"asrkit provides, and {ready} of those also have default configs that it accepts.")
    print(f"{having[Kind.ABSENT]} name files that this checkout lacks, which could not be read.\n")
    rows = [[use, counts[None], counts.total()] for use, counts in sorted(causes.items())]
    print(table(["configs", "accepted", "of"], rows))
    for use, counts in sorted(causes.items()):
        for cause, count in counts.most_common():
            if cause:
                print(f"{count:4} {use}: {cause}")


if __name__ == "__main__":
    main()
