"""What each part of each model is worth: `python -m benchmarks.ablations dbmr|dnclr|auto [VARIANT...]`.

Uses the configured database, split as `nextbuy evaluate` splits it, and prints a Markdown table.
"""

import sys
import tempfile
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any, cast
from unittest.mock import patch

import numpy as np

from app.settings import load_settings
from engine.appraiser import Appraiser
from engine.arrays import NO_SLOTS, Floats, Slots
from engine.features import FIRST_OPINION
from engine.recommender import Engine
from engine.rules import Model
from engine.shortlist import DBMR_GAP, DNCLR_GAP
from store.database import Database
from training.evaluate import figures, hold_out, train_without
from training.pipeline import Job
from training.recipe import Recipe
from training.replay import replay
from training.scoring import OVERALL, UNSEEN, Contender, Scorecard

K = 20
QUERIES = 3000
VARIANTS: dict[str, dict[str, dict[str, Any]]] = {
    "dbmr": {
        "whole": {},
        "no-strengths": {"paths": "equal"},
        "learned-paths": {"paths": "learned"},
        "no-relevance": {"relevance": False},
        "no-alignment": {"alignment_weight": 0},
        "no-withholding": {"withheld_share": 0},
        "d64": {"width": 64},
    },
    "dnclr": {
        "whole": {},
        "no-graph": {"graph": False},
        "no-gru": {"sequence_length": 0},
        "no-contrast": {"contrast_weight": 0},
    },
    "auto": {"whole": {}, "no-dbmr": {"dbmr": DBMR_GAP}, "no-dnclr": {"dnclr": DNCLR_GAP}},
}


def recipe_for(model: str, changes: dict[str, Any]) -> Recipe:
    """An encoder that is not under test takes no steps."""
    recipe = Recipe()
    encoders: dict[str, Any] = {"dbmr": recipe.dbmr, "dnclr": recipe.dnclr}
    unused = changes.keys() if model == "auto" else encoders.keys() - {model}
    encoders |= {name: replace(encoders[name], steps=0, width=8) for name in unused}
    if model != "auto":
        return replace(recipe, **encoders | {model: replace(encoders[model], **changes)})
    hidden = tuple(FIRST_OPINION + column for column in changes.values())
    return replace(recipe, ranker=replace(recipe.ranker, without=hidden), **encoders)


def finding_nothing_in(tables: list[str]) -> Callable[[Appraiser, str, Floats | None, int], Slots]:
    nearest = Appraiser._nearest
    return lambda self, table, query, count: (
        NO_SLOTS if table in tables else nearest(self, table, query, count)
    )


def measure(job: Job, model: str, changes: dict[str, Any], folder: Path) -> str:
    snapshot, job = job.snapshot(), replace(job, recipe=recipe_for(model, changes))
    split = hold_out(snapshot, QUERIES, seed=0)
    unused = [f"{name}_items" for name in changes] if model == "auto" else []
    with patch.object(Appraiser, "_nearest", finding_nothing_in(unused)):
        if model == "auto":
            build = train_without(job, snapshot, split, folder)
        else:
            build = job.begin(snapshot, folder, "ablation")
            build.fit_encoders(split.known)
            build.refresh(split.known)
        shop = snapshot.shop()
        scorecard = Scorecard({model: Contender(Engine(shop, build.bundle()), cast(Model, model))}, [K])
        everyone, everything = (
            np.ones(count, np.bool_) for count in (len(snapshot.user_ids), len(shop.marks))
        )
        scorecard.play(replay(snapshot, shop, split), everyone, everything)
    overall, unseen = (figures(scorecard, model, segment) for segment in (OVERALL, UNSEEN))
    cells = overall[f"recall@{K}"], overall[f"ndcg@{K}"], unseen[f"recall@{K}"]
    return " | ".join(f"{cell['mean']:.3f} ±{cell['high'] - cell['mean']:.3f}" for cell in cells)


def main(model: str, *names: str) -> None:
    settings = load_settings()
    job = Job(Database(settings.database_location), settings.chain, settings.text_encoder)
    print(f"| {model} | Recall@{K} | NDCG@{K} | Unseen recall@{K} |\n|---|---|---|---|")
    for name in names or VARIANTS[model]:
        with tempfile.TemporaryDirectory() as folder:
            print(f"| {name} | {measure(job, model, VARIANTS[model][name], Path(folder))} |", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
