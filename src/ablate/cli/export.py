"""`ablate export`."""

from ablate.cli.predict import read_arguments
from ablate.console import count, say


def main(arguments: list[str]) -> None:
    parsed, runs = read_arguments("export", arguments, "model.onnx")
    # After the arguments, so that a mistake need not wait for torch.
    from ablate.deployment.ensemble import Ensemble
    from ablate.deployment.export import export_onnx

    difference = export_onnx(Ensemble(runs), parsed.output)
    say(
        f"Exported {count(len(runs), 'model')}: {parsed.output}. "
        f"onnxruntime's probabilities are within {difference:.1g} of torch's."
    )
