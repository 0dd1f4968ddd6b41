"""`decide`: from a requirement and observations to ranked solutions."""

from collections.abc import Iterable, Mapping
from pathlib import Path

from ..proto.errors import BractError
from ..proto.files import PathLike
from .answer import Answer
from .contents import CLASS
from .knowledge import Knowledge
from .observations import read_cases


def decide(
    requirement: str,
    observations: PathLike | None = None,
    *,
    knowledge: PathLike,
    runs: Iterable[PathLike],
    observe: Mapping[str, object] | None = None,
    validation: PathLike | None = None,
    task: str | None = None,
    device: str = "auto",
) -> Answer:
    """Rank the solutions for each case in `observations`: a CSV file, an image or a folder of images.

    `observe` fills a case's gaps, or is the only case. The weights are fitted on `validation`: a CSV file of cases
    with their right `class` or `solution`, or a site's data, of which the validation part counts.
    """
    base = Knowledge.read(Path(knowledge))
    parts, kinds = base.split(requirement), base.contents.observations
    if observations is None and not observe:
        raise BractError("There is nothing to decide on.", "Give a CSV file or images, or --observe KEY=VALUE.")
    cases = read_cases(None if observations is None else Path(observations), observe or {}, kinds)
    if not (paths := [*dict.fromkeys(map(Path, [runs] if isinstance(runs, str | Path) else runs))]):
        raise BractError("There is no model to decide with.", "Give a run's folder with --run.")

    # torch is slow to import, so it waits until all else is in order.
    from .panel import Panel
    from .voters import Voter

    voters = {str(path): Voter(path, task, device) for path in paths}
    base.check_classes(name for voter in voters.values() for name in voter.classes)
    panel = Panel(base, parts, voters)
    fit = panel.fit(None if validation is None else Path(validation))
    votes, faults = panel.votes(cases)
    if len(faults) == len(cases):
        raise faults[0]
    decided = [panel.decide(case, votes[index]) for index, case in enumerate(cases) if index not in faults]
    needed = {name for part in parts for rule in base.contents.requirements[part].rules for name in rule.when}
    absent = sorted(needed - {CLASS, *cases[0].facts})
    return Answer(
        requirement=requirement,
        fit=fit,
        cases=decided,
        skipped=[str(faults[index]) for index in sorted(faults)],
        unobserved=absent,
    )
