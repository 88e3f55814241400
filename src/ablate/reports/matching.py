"""A manifest for the stored runs that match some overrides, whichever sweeps made them."""

from typing import Any

from ablate.errors import UserError, nearest
from ablate.spec.validation import label, same_label
from ablate.store.store import Store
from ablate.store.sweep import DATA_KEYS, Member, Variant


def matching_variants(
    store: Store, wanted: dict[str, list[str]], defaults: dict[str, Any]
) -> tuple[list[str], list[Variant]]:
    """The keys that tell the variants apart, and the variants, in the order that was asked for."""
    configs = {run.id: config for run in store.runs() if (config := run.config())}
    if not configs:
        raise UserError(f"There are no runs in {store.folder}.")
    known = {key for config in configs.values() for key in config["choices"]}
    for key in set(wanted) - known:
        raise UserError(f"No stored run has the key '{key}'. {nearest(key, known)}")
    ranked = sorted(
        (ranks, config["spec"]["seed"], config["spec"].get("fold", 0), run_id)
        for run_id, config in configs.items()
        if (ranks := _ranks(config["choices"], wanted)) is not None
    )
    if not ranked:
        raise UserError(f"None of the {len(configs)} runs in {store.folder} matches.")
    # By the whole spec, so that runs which differ in an unnamed key never share a row.
    runs: dict[str, list[Member]] = {}
    firsts: dict[str, dict[str, Any]] = {}
    for _, seed, _, run_id in ranked:
        member = Member(id=run_id, seed=seed, fold=configs[run_id]["spec"].get("fold"))
        runs.setdefault(configs[run_id]["variant"], []).append(member)
        firsts.setdefault(configs[run_id]["variant"], configs[run_id])
    labels = {
        variant: {key: label(config["choices"].get(key)) for key in known}
        for variant, config in firsts.items()
    }
    keys = [
        key
        for key in dict.fromkeys([*wanted, *sorted(known)])
        if key not in ("seed", "fold")
        and (len(wanted.get(key, [])) > 1 or len({each[key] for each in labels.values()}) > 1)
    ]
    if len({tuple(each[key] for key in keys) for each in labels.values()}) < len(labels):
        keys.append("variant")  # they differ in their data, precision or an edited option
        labels = {variant: {**each, "variant": variant[:6]} for variant, each in labels.items()}
    return keys, [
        Variant(
            labels={key: labels[variant][key] for key in keys},
            id=variant,
            runs=runs[variant],
            folds=config["spec"].get("folds"),
            data=config["test_set"],
            is_default=all(
                same_label(labels[variant][key], label(defaults.get(key)))
                for key in keys
                if key not in DATA_KEYS
            ),
        )
        for variant, config in firsts.items()
    ]


def _ranks(choices: dict[str, Any], wanted: dict[str, list[str]]) -> list[int] | None:
    """Where each of the run's values stands among those wanted, unless one is not wanted."""
    ranks = []
    for key, values in wanted.items():
        fits = [same_label(label(choices.get(key)), value) for value in values]
        if not any(fits):
            return None
        ranks.append(0 if key in ("seed", "fold") else fits.index(True))
    return ranks
