"""Tells apart the runs that one configuration gave before and after a user's code or files changed.

What code reads is known only once it has run, so it cannot be hashed into a run's id. The id holds
the name of a revision instead. A stored revision is used for as long as all that its runs read is
unchanged. Otherwise a new one begins. The old runs stay, for their sweeps and for an undone edit.
"""

import functools
import itertools
import operator
from collections.abc import Callable
from typing import Any

from ablate.console import say
from ablate.inputs.record import Inputs, conflicts, describe
from ablate.inputs.targets import has_own_code, source_digest
from ablate.spec.digest import digest
from ablate.store.run import StoredRun
from ablate.store.store import Store


class Revisions:
    def __init__(
        self,
        store: Store,
        family_of: Callable[[dict[str, Any]], str],
        has_revisions: Callable[[dict[str, Any]], bool] = has_own_code,
        first_name: Callable[[dict[str, Any]], str | None] = source_digest,
    ) -> None:
        """Each function takes a spec. A family, such as a variant's seeds, shares its revision."""
        self.store, self.family_of = store, family_of
        self.has_revisions, self.first_name = has_revisions, first_name
        self.chosen: dict[str, str | None] = {}
        self.said: set[str] = set()

    def name(self, spec: dict[str, Any]) -> str | None:
        if not self.has_revisions(spec):
            return None
        if (family := self.family_of(spec)) not in self.chosen:
            self.chosen[family] = self._choose(self.first_name(spec), self.stored.get(family, {}))
        return self.chosen[family]

    @functools.cached_property
    def stored(self) -> dict[str, dict[str | None, list[StoredRun]]]:
        """By family and revision."""
        found: dict[str, dict[str | None, list[StoredRun]]] = {}
        for run in self.store.runs():
            if (
                (spec := run.config().get("spec"))
                and self.has_revisions(spec)
                and run.has_progress()
            ):
                revisions = found.setdefault(self.family_of(spec), {})
                revisions.setdefault(spec.get("own_code"), []).append(run)
        return found

    def _choose(
        self, source: str | None, revisions: dict[str | None, list[StoredRun]]
    ) -> str | None:
        changes = []
        for name, runs in sorted(revisions.items(), key=lambda item: item[0] != source):
            records = [run.inputs() for run in runs]
            # A run without a record is known only by its source.
            if name != source and None in records:
                continue
            if not (known := list(filter(None, records))):
                return name
            if not (changed := _changed(known)):
                return name
            changes.append((max(run.provenance().get("started", "") for run in runs), changed))
        if changes and (what := describe(max(changes)[1])) not in self.said:
            self.said.add(what)
            say(f"Changed since the stored runs were made: {what}. They are not used.", "yellow")
        names = itertools.chain([source], (digest([source, n]) for n in itertools.count(1)))
        return next(name for name in names if name not in revisions)


def _changed(records: list[Inputs]) -> list[str]:
    united = functools.reduce(operator.or_, records)
    # What one run has downloaded is an input for the others, which only read it.
    written = {f"file:{name}" for name in united.outputs}
    read = [each.only(written) for each in records if written]
    agreed = written - set(conflicts(read))
    fetched = functools.reduce(operator.or_, (each.only(agreed) for each in read), Inputs())
    return united.changed() or fetched.changed() or conflicts(records)
