"""Every choice that a training makes. They depend on a log's size and shape, and on nothing else."""

from dataclasses import dataclass, field, replace

from models.dbmr.network import DbmrConfig
from models.dnclr.network import DnclrConfig
from models.ranker import RankerConfig

# Above this many items, narrower vectors and fewer links keep a bundle small and a request quick.
LARGE_CATALOGUE = 50_000


@dataclass(frozen=True)
class Recipe:
    dbmr: DbmrConfig = field(default_factory=DbmrConfig)
    dnclr: DnclrConfig = field(default_factory=DnclrConfig)
    ranker: RankerConfig = field(default_factory=RankerConfig)
    links: int = 96
    seed: int = 0

    def fitted_to(self, items: int, timed: bool) -> "Recipe":
        recipe = self
        if items > LARGE_CATALOGUE:
            recipe = replace(recipe, dbmr=replace(recipe.dbmr, width=min(64, recipe.dbmr.width)), links=32)
        if not timed:
            dnclr = replace(recipe.dnclr, sequence_length=0, neighbours=32, steps=recipe.dnclr.steps // 2)
            recipe = replace(recipe, dnclr=dnclr)
        return recipe
