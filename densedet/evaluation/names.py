"""How each metric is named, explained and rounded for people."""

from typing import NamedTuple


class Name(NamedTuple):
    title: str
    meaning: str
    style: str = ".3f"

    def show(self, value: float | None) -> str:
        return "n/a" if value is None else format(value, self.style)

    def span(self, interval: tuple[float, float] | None) -> str:
        return " to ".join(map(self.show, interval or ()))


NAMES = {
    "ap": Name("AP", "average precision, IoU 0.50 to 0.95"),
    "ap50": Name("AP50", "at IoU 0.50"),
    "ap75": Name("AP75", "at IoU 0.75"),
    "ar300": Name("AR300", "recall with 300 detections a photo"),
    "precision_at_recall_50": Name("P at R=0.5", "precision at half recall, IoU 0.75"),
    "ap_small": Name("AP small", "boxes under 32 x 32 px"),
    "ap_medium": Name("AP medium", "up to 96 x 96 px"),
    "ap_large": Name("AP large", "over 96 x 96 px"),
    "mae": Name("MAE", "mean absolute count error", ".1f"),
    "rmse": Name("RMSE", "root mean square count error", ".1f"),
    "bias": Name("Bias", "mean of predicted minus true count", "+.1f"),
    "coverage": Name("Coverage", "photos with a result", ".2%"),
    "speed": Name("Time", "for a photo, beside the baseline's model", ".0%"),
}

ERRORS = {
    "missed": Name("Missed", "a label that was not found"),
    "duplicate": Name("Duplicate", "on a label that a better box took"),
    "wrong_class": Name("Wrong class", "on a label of another class"),
    "badly_placed": Name("Badly placed", "IoU 0.1 to 0.5"),
    "wrong_class_and_place": Name("Class and place", "both wrong; counted as badly placed"),
    "background": Name("On background", "near no label"),
}


def kinds_of_error(classes: int) -> dict[str, Name]:
    """Those that so many classes allow."""
    return {kind: name for kind, name in ERRORS.items() if classes > 1 or not kind.startswith("wrong_class")}
