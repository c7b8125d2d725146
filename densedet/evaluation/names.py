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
}
