"""`design=search`: rounds of trials that a sampler proposes, and then a sweep of the winners."""

import contextlib
import json
import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from ablate.console import count, say
from ablate.design.design import Design
from ablate.design.space import Point
from ablate.errors import Unbuildable, UserError, nearest, require_extra
from ablate.reports.generic import TIME
from ablate.reports.presentation import presentation_of
from ablate.reports.wandb.log import WandbLog
from ablate.spec.design import Search, Trial
from ablate.spec.digest import digest
from ablate.spec.metrics import split_and_name
from ablate.stats.front import front, spread_over
from ablate.store.sweep import Manifest, as_overrides
from ablate.sweep.chosen_rows import ChosenRows
from ablate.sweep.sweep import Launcher, Sweep
from ablate.sweep.trials import Candidate, Trials
from ablate.sweep.tuning import may_stop

if TYPE_CHECKING:
    from ablate.design.sampler import Draw, Sampler

BEST, FRONT = "best", "front"
USUAL_BUDGET = 50
MOST_FAILED_AT_FIRST = 8
MOST_WINNERS = 4
MOST_SKIPPED_IN_A_ROW = 60
FEWEST_FOR_IMPORTANCE = 10
ENDED_EARLY = ("stopped", "skipped")


def sweep_of(design: Design, folder: Path, launcher: Launcher) -> Sweep:
    return (SearchSweep if design.searched else Sweep)(design, folder, launcher)


@dataclass(frozen=True)
class Made:
    draw: "Draw"
    trial: Trial


class SearchSweep(ChosenRows):
    def __init__(self, design: Design, folder: Path, launcher: Launcher) -> None:
        require_extra("design=search", "optuna")
        assert design.searched
        self.space = design.searched
        self.made: list[Made] = []
        self.search: Search | None = None
        self.cost = _checked_cost(design)
        self.kind = design.settings.sampler or ("nsga2" if self.cost else "tpe")
        self.budget = int(min(design.settings.trials or USUAL_BUDGET, self.space.size))
        self.baselines = _baselines(design)
        self.samples = _samples(design)
        stand_in = list(next(iter(self.samples)))
        super().__init__(design.with_rows(self.baselines | {BEST: stand_in}), folder, launcher)
        jobs = [each.job for each in self.samples.values()]
        # A cheap trial belongs on the front even if its score is poor.
        self.may_stop = not self.cost and may_stop(design, design.keys, jobs, launcher is None)

    @property
    def records(self) -> list[Trial]:
        return [each.trial for each in self.made]

    def _manifest(self, further_runs: Iterable[str] = ()) -> Manifest:
        return super()._manifest(further_runs).model_copy(update={"search": self.search})

    def _price(self, trials: Trials, log: WandbLog) -> None:
        say(
            f"The search makes up to {count(self.budget, 'trial')}, which depend on each other's "
            "results and are not priced. These are the runs that follow, at one of the values."
        )
        self._make(self.jobs, log)

    def _choose(self, trials: Trials) -> None:
        from ablate.design.sampler import Sampler  # and with it Optuna

        say(f"Searching {', '.join(self.design.keys)}: {count(self.budget, 'trial')}.")
        sampler = Sampler(self.space, self.kind, 1 + bool(self.cost), self.settings.sampler_seed)
        waiting: list[Draw] = []
        while left := self.budget - sum(each.status != "skipped" for each in self.records):
            # A round does not depend on the budget, so a larger one begins with the same trials.
            if not (waiting := waiting or self._next_round(sampler)):
                break
            due, waiting = waiting[:left], waiting[left:]
            for draw, trial in zip(due, self._try(due, trials), strict=True):
                self.made.append(Made(draw, trial))
                sampler.tell(draw, _objectives(trial, trials))
            self._check_progress(trials)
        self._check_progress(trials, is_over=True)
        self._take_winners(trials)

    def _next_round(self, sampler: "Sampler") -> list["Draw"]:
        """The store remembers what followed these very trials, whatever Optuna would say now."""
        asked = [self.space.overrides, self.kind, self.cost, self.settings.sampler_seed]
        journal = f"searches/{digest([*asked, self.analysis.metric, self.analysis.direction])}"
        after = digest([each.id for each in self.records])
        for line in self.store.recall(journal):
            with contextlib.suppress(ValueError):  # a line that a crash has cut short
                if (entry := json.loads(line))["after"] == after:
                    return entry["draws"]
        draws = sampler.next_round(self.settings.workers or 1)
        self.store.remember(journal, json.dumps({"after": after, "draws": draws}))
        return draws

    def _try(self, draws: list["Draw"], trials: Trials) -> list[Trial]:
        points = list(map(self.space.at, draws))
        candidates: dict[Point, Candidate] = {}
        skipped: dict[Point, str] = {}
        seen = {each.id for each in self.records}
        for point in points:
            try:
                candidate = _candidate(self.design, point)
            except Unbuildable as error:
                skipped[point] = str(error)
                continue
            if candidate.job.id in seen:
                skipped[point] = "An earlier trial has the same configuration."
            else:
                seen.add(candidate.job.id)
                candidates[point] = candidate
        group = list(candidates.values())
        self.keep_trials(jobs := [each.job for each in group])
        trials.read(jobs)
        # Only earlier rounds set the bar, so it is the same however this one is interrupted.
        bar = trials.bar(self.records) if self.may_stop else None
        before = zip(jobs, trials.records(group, self.may_stop, self.records), strict=True)
        trials.make([replace(job, bar=bar) for job, it in before if it.status not in ENDED_EARLY])
        found = dict(
            zip(candidates, trials.records(group, self.may_stop, self.records), strict=True)
        )
        for point, reason in skipped.items():
            labels = self.design.labels_at(point)
            found[point] = Trial(id="", labels=labels, status="skipped", message=reason)
        return [self._with_cost(found[point]) for point in points]

    def _with_cost(self, trial: Trial) -> Trial:
        if not self.cost or trial.status != "done":
            return trial
        result = self.store.run(trial.id).outcome().result
        name = TIME if self.cost == "seconds" and self.cost not in result else self.cost
        if name not in result:
            known = [each for each in result if split_and_name(each)[0] is None and each != "token"]
            choices = nearest(name, ["seconds" if each == TIME else each for each in known])
            raise UserError(f"cost={name} is no figure of the trials. Return or log it. {choices}")
        if not math.isfinite(cost := result[name]):
            return trial.model_copy(update={"status": "diverged", "message": f"{name} is {cost}"})
        return trial.model_copy(update={"cost": cost})

    def _check_progress(self, trials: Trials, is_over: bool = False) -> None:
        records = self.records
        if ranked := trials.ranked(records):
            assert trials.score
            if not is_over:
                tried = sum(each.status != "skipped" for each in records)
                score = f"{trials.score.field} {ranked[0].figures[trials.score.field]:.4g}"
                best = as_overrides(ranked[0].labels)
                say(f"After {tried} of {self.budget} trials, the best has {score}: {best}")
        elif is_over or sum(each.status == "failed" for each in records) >= MOST_FAILED_AT_FIRST:
            cause = next((each.message for each in records if each.message), "none was made")
            raise UserError(f"No trial gave a score ({cause.rstrip('.')}).")
        last = records[-MOST_SKIPPED_IN_A_ROW:]
        if sum(each.status == "skipped" for each in last) == MOST_SKIPPED_IN_A_ROW:
            raise UserError(
                f"{len(last)} points in a row were skipped, so narrow the values or lower trials=. "
                f"The last: {last[-1].message}"
            )

    def _take_winners(self, trials: Trials) -> None:
        from ablate.design.sampler import importances

        score, records = trials.score, self.records
        assert score
        scored = [i for i, each in enumerate(records) if each.status == "done"]
        values = [score.signed(records[i].figures[score.field]) for i in scored]
        # Without a cost, all cost the same, and the front is the best trial alone.
        on_front = [scored[i] for i in front(values, [records[i].cost or 0 for i in scored])]
        chosen = spread_over(on_front, MOST_WINNERS)
        names = [BEST, *(f"{FRONT} {place}" for place in range(2, len(chosen) + 1))]
        winners = dict(zip(names, chosen, strict=True))
        points = [self.space.at(each.draw) for each in self.made]
        tried = [each for each in self.made if each.trial.status != "skipped"]
        shares = {}
        if len(self.design.keys) > 1 and len(scored) >= FEWEST_FOR_IMPORTANCE:
            scores = [(_objectives(each.trial, trials) or [-math.inf])[0] for each in tried]
            shares = importances(self.space, [each.draw for each in tried], scores)
        self.search = Search(
            keys=self.design.keys,
            sampler=self.kind,
            field=score.field,
            higher_is_better=score.higher_is_better,
            cost=self.cost,
            trials=records,
            winners=winners,
            front=on_front if self.cost else [],
            importance=shares,
            wider=self.space.wider_ranges(points[winners[BEST]]),
        )
        self.take_rows(self.baselines | {name: list(points[i]) for name, i in winners.items()})


def _objectives(trial: Trial, trials: Trials) -> list[float] | None:
    """Higher is better."""
    if not (score := trials.score):
        return None
    if trial.status != "done":
        return None if trial.reached is None else [score.signed(trial.reached)]
    return [
        score.signed(trial.figures[score.field]),
        *([] if trial.cost is None else [-trial.cost]),
    ]


def _candidate(design: Design, point: Point) -> Candidate:
    labels = design.labels_at(point)
    job = design.trial([*design.fixed, *design.composer.task.spelled(point)], as_overrides(labels))
    return Candidate(replace(job, may_be_skipped=True), labels)


def _samples(design: Design) -> dict[Point, Candidate]:
    """Each key's extreme values, so that one which is not valid is refused before any training."""
    assert design.searched
    found, reason = {}, ""
    for point in design.searched.extremes():
        try:
            found[point] = _candidate(design, point)
        except Unbuildable as error:
            reason = str(error)
    if not found:
        raise UserError(reason)
    if not all(each.job.has_validation for each in found.values()):
        raise UserError("Trials need validation data. Remove validation=merged.")
    if len({each.job.test_set for each in found.values()}) > 1:
        raise UserError(
            "A searched key changes the data that is scored, so trials cannot be compared."
        )
    return found


def _baselines(design: Design) -> dict[str, list[str]]:
    """The rows that the winners are set against."""
    for name in design.rows:
        if name == BEST or name.startswith(f"{FRONT} "):
            raise UserError(f"A search calls one of its own rows '{name}'. Choose another name.")
    if design.rows:
        return design.rows
    if lacking := design.composer.keys_without_default(design.fixed, design.keys):
        say(
            f"{lacking[0]} has no default, so the winner has nothing to be compared with. "
            "rows= names configurations for that.",
            "yellow",
        )
        return {}
    return {"default": []}


def _checked_cost(design: Design) -> str | None:
    if (cost := design.settings.cost) is None:
        return None
    if split_and_name(cost)[0] == "test":
        raise UserError(f"cost={cost} is a test figure, and those must not steer a search.")
    known = presentation_of(design.composer.task.NAME).costs
    if known and cost not in known:
        raise UserError(f"cost={cost} is not valid. {nearest(cost, known)}")
    return cost
