"""The commands that use trained models."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ..proto.errors import BractError, printable
from .options import Device, parsed

if TYPE_CHECKING:
    from ..decisions import Answer

app = typer.Typer()
_LEAST_SHOWN = 0.005
_Task = Annotated[
    str | None, typer.Option(metavar="FILE.py:CLASS", help="Your copy of a simulation's task, to run its model.")
]
_Run = Annotated[Path, typer.Argument(metavar="DIR", help="A finished run, or a model's file.")]
_Settings = Annotated[
    list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="How the file is read, such as decimal=,")
]


@app.command()
def predict(
    run: _Run,
    file: Annotated[Path, typer.Argument(help="A series or tracks to carry on, a table's rows, or images.")],
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="For the answers. Default: print them.")] = None,
    settings: _Settings = None,
    task: _Task = None,
    device: Device = "auto",
) -> None:
    """Give a trained model's answers as CSV: a forecast with its interval, labels, numbers or paths."""
    from ..decisions.prediction import as_csv, predict

    answers = predict(run, file, out=out, settings=parsed(settings), task=task, device=device)
    typer.echo(f"{len(answers):,} rows are in {out}.\n" if out else as_csv(answers), nl=False)


@app.command()
def export(
    run: _Run,
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="Default: model.onnx, beside the model.")] = None,
    data: Annotated[
        Path | None, typer.Option(metavar="PATH", help="A site's data, where the preprocessing rests on that.")
    ] = None,
    settings: _Settings = None,
    task: _Task = None,
) -> None:
    """Write a trained model as ONNX, with its preprocessing and class names, to run without PyTorch."""
    from ..decisions.exporting import export

    path = export(run, out, data=data, settings=parsed(settings), task=task)
    typer.echo(f"The model is in {path}.")


@app.command()
def decide(
    requirement: Annotated[str, typer.Argument(help="One of the knowledge base's.")],
    knowledge: Annotated[Path, typer.Option(metavar="FILE", help="The knowledge base.")],
    runs: Annotated[list[Path], typer.Option("--run", metavar="DIR", help="A finished run. May be repeated.")],
    observations: Annotated[
        Path | None, typer.Argument(help="A CSV file with a row for each case, an image, or a folder of images.")
    ] = None,
    observe: Annotated[
        list[str] | None, typer.Option(metavar="KEY=VALUE", help="An observation for each case that lacks it.")
    ] = None,
    validation: Annotated[
        Path | None,
        typer.Option(metavar="PATH", help="To fit the weights on: a site's folder, or a CSV of solved cases."),
    ] = None,
    task: _Task = None,
    device: Device = "auto",
    as_json: Annotated[bool, typer.Option("--json", help="Print the whole answer as JSON.")] = False,
) -> None:
    """Rank solutions for a requirement, by trained models and an expert's rules."""
    from ..decisions import decide

    for text in (text for text in observe or () if "=" not in text):
        raise BractError(f"Cannot read the observation {text!r}.", "Write KEY=VALUE, such as age=12.")
    answer = decide(
        requirement,
        observations,
        knowledge=knowledge,
        runs=runs,
        observe={key: value for key, _, value in (text.partition("=") for text in observe or ())},
        validation=validation,
        task=task,
        device=device,
    )
    lines = [answer.model_dump_json(indent=1)] if as_json else [printable(line, None) for line in _lines(answer)]
    typer.echo("\n".join(lines))
    for reason in answer.skipped:
        typer.echo(printable(f"Skipped {reason}", None), err=True)


def _lines(answer: "Answer") -> list[str]:
    fit = answer.fit
    cases = fit.classified or fit.solved
    lines = [f"Models, weighed {f'on {cases:,} validation cases' if cases else 'equally, with no --validation'}:"]
    for name, weight in fit.models.items():
        lines.append(f"  {weight:6.1%}  {name}" + (f", accuracy {fit.accuracies[name]:.1%}" if fit.accuracies else ""))
    if fit.fused_accuracy is not None and len(fit.models) > 1:
        lines.append(f"  Fused, their accuracy is {fit.fused_accuracy:.1%}.")
    source = f"fitted on {fit.solved:,} solved cases" if fit.solved else "as the knowledge base says"
    parts = ", ".join(f"{name} {weight:.0%}" for name, weight in fit.requirements.items())
    lines.append(f"Rules that match count {fit.rules:.0%}, {source}: {parts}.")
    if answer.unobserved:
        lines.append(f"Not given, so that rules on them do not match: {', '.join(answer.unobserved)}.")
    for case in answer.cases:
        found, chance = next(iter(case.classes.items()))
        lines += ["", f"{case.name}: {found} ({chance:.0%})"]
        for rank, solution in enumerate((each for each in case.solutions if each.score >= _LEAST_SHOWN), 1):
            lines.append(f"  {rank}. {solution.score:6.1%}  {solution.name}: {solution.description}")
            for kind, shares in (("model", solution.models), ("rule", solution.rules)):
                lines += [f"       {share:6.1%}  {kind} {name}" for name, share in shares.items()]
        if case.unmatched:
            lines.append(f"  No rule matched for: {', '.join(case.unmatched)}.")
    return lines
