"""Thoma's Tables 4 to 6: clusters of classes, and a hierarchy of classifiers over them."""

from pathlib import Path

from numpy import ndarray

from ablate.analysis import hierarchy
from ablate.analysis.ordering import agreement
from ablate.analysis.ordering.clusters import clusters_above, threshold_for
from ablate.analysis.ordering.matrix import confusion_of
from ablate.analysis.ordering.search import find_order
from ablate.console import say
from ablate.errors import UserError
from ablate.reports.notes import not_comparable
from ablate.reports.publish import publish_study
from ablate.reports.studies.confusion import draw_confusion
from ablate.store.predictions import read_held_out
from ablate.store.run import StoredRun
from ablate.sweep.conduct import COMMAND, Launcher, Sweep
from ablate.sweep.design import Design
from ablate.sweep.overrides import key_of


def conduct(design: Design, folder: Path, launcher: Launcher) -> bool:
    settings = design.settings
    experiment, study = settings.experiment, settings.clusters
    if experiment is None or study is None:
        raise UserError("An experiment that clusters classes needs the key `clusters`.")
    sweep = Sweep(design.as_part(), folder / "root", launcher)
    job, *others = (job for arm in sweep.arms for folds in arm.jobs for job in folds)
    if others or job.spec.validation == "merged" or job.spec.classes:
        raise UserError(
            "This experiment clusters all classes by one network's validation predictions. "
            "Give one value for each key, seed included."
        )
    names = list(job.data.class_names)
    groups = agreement.as_indices(study.groups, names)
    if not sweep.conduct():
        return False
    if settings.dry_run:
        if experiment.kind == "hierarchy":
            say("Two leaf classifiers for each cluster follow, on its share of the data.")
        return True
    root = sweep.store.run(job.id)
    # Probabilities, since a few validation images of each class leave most counts at 0.
    matrix = confusion_of([root], "val", probabilities=True)
    order = find_order(matrix, seed=0)
    clusters = clusters_above(matrix, order, threshold_for(matrix, order, study.joined))
    warning = not_comparable(sweep.departures(experiment))
    if experiment.kind == "clusters":
        tables, lines = agreement.compare_methods(
            matrix, clusters, groups, names, experiment, warning
        )
    else:
        joined = [sorted(cluster) for cluster in clusters if len(cluster) > 1]
        leaves = _train_leaves(design, root, joined, folder / "leaves", launcher)
        if leaves is None:
            return False
        tables, lines = hierarchy.judge(
            read_held_out(root.folder, "test"), joined, leaves, names, experiment, warning
        )
    pictures = draw_confusion(matrix, order, clusters, names)
    publish_study(settings, COMMAND.get(), folder, tables, {"summary": lines}, pictures)
    return True


def _train_leaves(
    design: Design, root: StoredRun, clusters: list[list[int]], folder: Path, launcher: Launcher
) -> dict[str, list[ndarray]] | None:
    """By how they start, each leaf's class probabilities for its cluster's test images."""
    if not clusters:
        raise UserError(
            "No two classes are confused on the validation set, so there is no cluster."
        )
    shared = [each for each in design.fixed if key_of(each) not in ("init_from", "frozen")]
    shared += [values[0] for values in design.values.values()]
    swept = [f"classes=choice({','.join(map(str, clusters))})", f"init_from=null,{root.id}"]
    leaves = Design(design.composer, [], [*shared, f"seed={design.seeds[0]}", *swept])
    sweep = Sweep(leaves.as_part(), folder, launcher)
    if not sweep.conduct():
        return None
    runs = [sweep.store.run(arm.jobs[0][0].id) for arm in sweep.arms]
    probs = [read_held_out(run.folder, "test").probs for run in runs]
    return {"scratch": probs[::2], "root": probs[1::2]}
