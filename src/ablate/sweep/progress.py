"""Shows a sweep's progress: live bars on a terminal, plain lines elsewhere."""

import math
import time
from typing import Self

from rich.progress import BarColumn, Progress, TaskID, TextColumn

from ablate.console import console, count, duration, printable
from ablate.store.run import Outcome, StoredRun
from ablate.sweep.forecast import Forecast
from ablate.sweep.jobs import Job
from ablate.sweep.messages import Update

SECONDS_BETWEEN_LINES = 10


class ProgressDisplay:
    def __init__(self, forecast: Forecast) -> None:
        self.forecast = forecast
        self.total = len(forecast.open)
        self.out = console()
        self.bars = Progress(
            TextColumn("{task.description}", markup=False),
            BarColumn(bar_width=24),
            TextColumn("{task.fields[detail]}", markup=False),
            console=self.out,
            transient=True,
            refresh_per_second=2,
            disable=not self.out.is_terminal,
        )
        self.overall = self.bars.add_task("sweep", detail="")
        self.rows: dict[str, TaskID] = {}
        self.last_line: dict[str, float] = {}
        self.last_refresh = 0.0

    def __enter__(self) -> Self:
        self.bars.start()
        return self

    def __exit__(self, *_: object) -> None:
        if self.out.is_terminal:
            self.bars.stop()

    def say(self, text: str, style: str | None = None) -> None:
        self.out.print(printable(text), style=style, soft_wrap=True)

    def update(self, job: Job, update: Update) -> None:
        if update.kind == "warning":
            return self.say(f"{job.title}: {update.value}", "yellow")
        if job.id not in self.rows:
            self.rows[job.id] = self.bars.add_task(f"  {printable(job.title)}", detail="epoch 1")
        row, forecast = self.rows[job.id], self.forecast
        if update.kind == "scoring":
            forecast.scored[job.id] = update.value
            self.bars.update(row, completed=update.value, total=1, detail="scoring")
        else:
            if update.kind == "epoch":
                forecast.note_epoch(job, update.value)
                self._show_epoch(job, update.value)
            else:
                forecast.trained[job.id] = update.value
            self.bars.update(row, completed=forecast.trained[job.id], total=forecast.epochs(job))
        if self.out.is_terminal and time.monotonic() - self.last_refresh > 1:
            self.last_refresh = time.monotonic()
            ended = self.total - len(forecast.open)
            self.bars.update(self.overall, completed=ended, total=self.total, detail=self._tally())

    def ended(self, job: Job, stored: StoredRun, outcome: Outcome) -> None:
        self.forecast.note_end(job, outcome.result)
        if job.id in self.rows:
            self.bars.remove_task(self.rows.pop(job.id))
        if outcome.status == "done":
            # The validation score, so that nobody is tempted to steer by the test set.
            score = _score(outcome.result.get("val_acc", math.nan))
            text = f"done after {count(outcome.result['epochs'], 'epoch')}{score}"
            return self.say(f"{job.title}: {text} ({self._tally()})")
        details = f" See {stored.folder / 'error.txt'}" if outcome.status == "failed" else ""
        text = f"{outcome.status.upper()}: {outcome.message.rstrip('.')}."
        self.say(f"{job.title}: {text}{details} ({self._tally()})", "bold red")

    def _show_epoch(self, job: Job, row: dict[str, float]) -> None:
        detail = f"epoch {row['epoch']:.0f}, loss {row['train_loss']:.3f}{_score(row['val_acc'])}"
        self.bars.update(self.rows[job.id], detail=detail)
        quiet_for = time.monotonic() - self.last_line.get(job.id, -math.inf)
        if not self.out.is_terminal and quiet_for > SECONDS_BETWEEN_LINES:
            self.last_line[job.id] = time.monotonic()
            self.say(f"{job.title}: {detail} ({self._tally()})")

    def _tally(self) -> str:
        tally = f"{self.total - len(self.forecast.open)}/{self.total} runs"
        left = f", about {duration(self.forecast.seconds_left())} left"
        return tally + left if self.forecast.open else tally


def _score(accuracy: float) -> str:
    return "" if math.isnan(accuracy) else f", validation {accuracy:.1%}"
