"""What a catalogue holds, and what to look at in it."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from densedet.cli.show.layout import LISTED, print_list, print_table

if TYPE_CHECKING:
    from densedet.jobs.catalog import Catalogued
    from densedet.jobs.train_embedding import TrainedEmbedding


def _catalogued(made: Catalogued) -> None:
    grouped = made.made_from == "groups"
    holds = f"{made.products:,} {'groups' if grouped else 'products'}, with {made.references:,} pictures"
    print(f"Wrote {holds}, to {made.out}." if made.made_from else f"{made.out} holds {holds}.")
    if made.facings:
        most = itertools.islice(made.facings.items(), LISTED)
        print_table(("Most frequent", "Facings"), ((name, f"{count:,}") for name, count in most))
    if made.ungrouped:
        print(f"Facings that are like too few others to get a folder: {made.ungrouped:,}.")
    print_list("Unreadable photos", made.failures)
    print_list(
        "Pictures that look mislabelled" + ", with the boxes left out for it" * (made.made_from == "labels"),
        {each.picture: f"named {each.product}, looks like {each.looks_like}" for each in made.mislabelled},
    )
    print_list(
        "Groups that may be one product" if grouped else "Products that cannot be told apart",
        {" and ".join(each.products): f"similarity {each.similarity:.2f}" for each in made.indistinguishable},
    )
    if grouped:
        print("Rename each folder to its product, drag one into another to join them, and delete what is no product.")
    elif not (made.mislabelled or made.indistinguishable):
        print("No picture looks mislabelled, and no two products look the same.")
    print(f"Use it with: densedet audit PHOTOS --catalog {made.out} --out RUN")


def _trained(made: TrainedEmbedding) -> None:
    print(f"Wrote {made.out}, learnt from {made.products:,} named products. The final loss is {made.loss:.3f}.")


SHOW: dict[str, Callable[[Any], None]] = {"catalog": _catalogued, "train-embedding": _trained}
