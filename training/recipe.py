"""Every choice that a training makes. They depend on a log's size and shape, and on nothing else."""

from dataclasses import dataclass, field, replace
from math import inf

from models.dbmr.network import DbmrConfig
from models.dnclr.network import DnclrConfig
from models.ranker import RankerConfig

# Up to so many items: DBMR's and DNCLR's widest vectors, each item's most links, and the ranker's members.
# A small catalogue needs no more, and in a large one more would make the bundle big and a request slow.
SIZES = ((1_500, 64, 48, 96, 4), (20_000, 192, 96, 256, 4), (50_000, 96, 96, 96, 2), (inf, 64, 64, 32, 2))


@dataclass(frozen=True)
class Recipe:
    dbmr: DbmrConfig = field(default_factory=DbmrConfig)
    dnclr: DnclrConfig = field(default_factory=DnclrConfig)
    ranker: RankerConfig = field(default_factory=RankerConfig)
    links: int = 256
    members: int = 4
    seed: int = 0

    def fitted_to(self, items: int, timed: bool) -> "Recipe":
        dbmr_width, dnclr_width, links, members = next(sizes for most, *sizes in SIZES if items <= most)
        dbmr = replace(self.dbmr, width=min(dbmr_width, self.dbmr.width))
        dnclr = replace(self.dnclr, width=min(dnclr_width, self.dnclr.width))
        if not timed:
            dnclr = replace(dnclr, sequence_length=0, neighbours=24, steps=dnclr.steps // 3)
        return replace(
            self, dbmr=dbmr, dnclr=dnclr, links=min(links, self.links), members=min(members, self.members)
        )
