"""The fits of one family on one training set: which of its variants each of them serves."""

from collections.abc import Hashable
from typing import NamedTuple

import numpy as np

from pqsvm.model.heads import Head
from pqsvm.model_selection.plan import Family, Variant
from pqsvm.training.machines import Job
from pqsvm.training.outcome import Shortfall, check_head, check_report
from pqsvm.training.tasks import Layout, Targets
from pqsvm.training.trainers import Machines, Trainer


class Member(NamedTuple):
    variant: Variant
    head: Head


class SharedFit(NamedTuple):
    """Variants that differ only in how they read the machines, such as in a larger exponent."""

    key: Hashable
    members: list[Member]

    @property
    def head(self) -> Head:
        return self.members[0].head

    @property
    def costs(self) -> np.ndarray:
        return np.array(sorted({C for variant, _ in self.members for C in variant.costs}))

    def job(self, trainer: Trainer, targets: Targets, rows: np.ndarray, values: np.ndarray) -> Job:
        """`values` has a target for each row of the trainer's X, and `targets` for `rows`."""
        recipe = self.members[0].variant.recipe
        layout = recipe.task.layout(self.head, values)
        # Only class pairs gain from sorting their support vectors.
        layout = Layout() if layout.pairwise_code is None else layout
        return Job(recipe, trainer, self.head, targets, rows, layout)

    def checked(self, machines: Machines) -> Shortfall:
        for variant, head in self.members:
            check_report(variant.recipe, head, machines.solutions.report)
        return Shortfall.of(machines.solutions.report)


def shared_fits(family: Family, targets: Targets) -> list[SharedFit]:
    """`targets` have been weighed."""
    fits: dict[Hashable, SharedFit] = {}
    for variant in family.variants.values():
        head = variant.recipe.task.head(targets)
        check_head(variant.recipe, head)
        key = variant.recipe.task.fit_key(head)
        fits.setdefault(key, SharedFit(key, [])).members.append(Member(variant, head))
    return list(fits.values())
