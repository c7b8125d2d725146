"""What a training tells its user."""

from densedet.errors import InputError
from densedet.evaluation.names import NAMES
from densedet.evaluation.scorer import Metrics
from densedet.inference.file import Card, Model
from densedet.jobs.train.material import Material
from densedet.options.base import Outcome
from densedet.storage.documents import require_same
from densedet.storage.location import Location
from densedet.training.checkpoint import TrainingSpec
from densedet.training.sources import Examples
from densedet.training.validator import Figures


class Trained(Outcome):
    out: Location
    report: Location | None
    """The page with the curves."""
    steps: int
    classes: tuple[str, ...]
    count_thresholds: dict[str, float]
    metrics: Metrics
    """Of the default merger, on the validation photos, by class."""
    before: Figures | None
    """Of the model in `init`, on the same photos."""
    calibrated: Figures | None = None
    """Of that model at the threshold that these photos choose, which is what `calibrate` alone would have gained."""
    after: Figures | None
    held_out: tuple[str, ...]
    """The training photos that were kept for validation."""
    notes: tuple[str, ...]

    def table(self) -> list[list[str]]:
        """Before and after, under a header."""
        columns = {"Before": self.before, "New threshold alone": self.calibrated, "After": self.after}
        sides = {name: side for name, side in columns.items() if side}
        rows = [["", *sides]]
        for key in ("ap", "ap50", "mae", "bias"):
            title = NAMES[key].title + " as one class" * (len(self.classes) > 1 and key.startswith("ap"))
            rows.append([title, *(NAMES[key].show(getattr(side.one_class, key)) for side in sides.values())])
        rows.append(["Count threshold", *(f"{side.count_threshold:g}" for side in sides.values())])
        for key in ("ap", "ap50") if len(self.classes) > 1 else ():
            values: list[float | None] = [getattr(side.by_class, key, None) for side in sides.values()]
            rows.append([f"{NAMES[key].title} by class", *map(NAMES[key].show, values)])
        return rows


def notes_on(material: Material, scored: Examples) -> tuple[str, ...]:
    """What the figures of the `scored` photos are worth."""
    photos, val = f"{len(scored):,} photo{'s' * (len(scored) != 1)}", material.val
    notes = []
    if boxed := sum(len(each) for each in (*material.sources, material.held) if each and each.pseudo_labelled):
        notes.append(f"The large model boxed {boxed:,} of the {material.unlabelled_count:,} photos without labels.")
    if scored.pseudo_labelled:
        notes.append("The figures say how well the model agrees with those boxes, not how right it is.")
    if not (given := len(val or material.held or ())):
        return (
            *notes,
            f"These figures are of the {photos} that it trained on, too few to hold out. Others will do worse.",
        )
    which = f"{photos} for validation" if val else f"{photos} that training held out"
    cut = f", of {given:,}: there was no time for more" if len(scored) < given else ""
    notes.append(f"These figures are of {which}{cut}. They chose the count threshold too.")
    if shared := scored.shared_with(material.sources[0]):
        notes.append(f"It trained on {shared:,} of them as well, so other photos will do worse.")
    elif len(scored) < 10:
        notes.append("With so few, the figures are rough.")
    return tuple(notes)


def title_of(trained: Trained) -> str:
    classes = f"{len(trained.classes):,} classes" if len(trained.classes) > 1 else "one class"
    return f"{trained.out.name}: {classes}, {trained.steps:,} steps"


def report_of(model: Location) -> Location:
    return Location(f"{model}.training.html")


def finished(path: Location, spec: TrainingSpec) -> Trained:
    try:
        card = Model.load(path).card
        made_by = TrainingSpec.model_validate(card.training["spec"])
    except (InputError, KeyError, OSError):
        raise InputError(f"{path} already exists and is not from this training. Choose another --out.") from None
    require_same(spec, made_by, path)
    return outcome_of(path, card).model_copy(update={"notes": ("The same training had already finished.",)})


def outcome_of(path: Location, card: Card) -> Trained:
    record = card.training
    return Trained(
        out=path,
        report=report_of(path) if report_of(path).is_file() else None,
        steps=record.get("steps") or record["spec"]["recipe"]["steps"],
        classes=card.classes,
        count_thresholds=card.count_thresholds,
        metrics=record["validation"],
        before=record.get("before"),
        calibrated=record.get("calibrated"),
        after=record.get("after"),
        held_out=(),
        notes=(),
    )
