"""The optimisation: one step at a time, with a running average of the weights."""

import copy
from typing import Any

import torch
from torch import distributed, nn

from densedet.errors import InputError
from densedet.inference.memory import keep_freed_memory
from densedet.nets.detector import Detector
from densedet.nets.heads import Truth
from densedet.nets.precision import autocast, compute_type
from densedet.training.batches import Batch
from densedet.training.muon import Muon
from densedet.training.recipe import Recipe

MAX_GRADIENT = 10.0


class Trainer:
    def __init__(self, detector: Detector, recipe: Recipe, device: torch.device) -> None:
        keep_freed_memory()
        self.done = 0
        self.average = copy.deepcopy(detector).to(device)
        """The weights to validate and keep: an average over the last steps."""
        self._detector, self._recipe, self.device = detector.to(device).train(), recipe, device
        if recipe.pretrained:  # the stem is a quarter of a step's time, and has little to learn
            for layer in detector.pyramid.layers_to(2):
                layer.requires_grad_(False).eval()
        self._network = nn.parallel.DistributedDataParallel(detector) if distributed.is_initialized() else detector
        self._type = compute_type(device)
        self._scaler = torch.amp.GradScaler(device.type, enabled=self._type == torch.float16)
        self._optimisers = [
            Muon(self._groups(convolutions=True), recipe.weight_decay, self._type),
            torch.optim.AdamW(self._groups(convolutions=False), weight_decay=0),
        ]

    def _groups(self, *, convolutions: bool) -> list[dict[str, Any]]:
        backbone = self._detector.pyramid.borrowed()
        weights = [w for w in self._detector.parameters() if w.requires_grad and (w.ndim == 4) == convolutions]
        return [
            {"params": [w for w in weights if w in backbone], "share": self._recipe.backbone_rate},
            {"params": [w for w in weights if w not in backbone], "share": 1.0},
        ]

    def step(self, batch: Batch) -> float:
        """Learn from one batch, and return its loss."""
        pictures, targets, shelves = batch
        with autocast(self.device, self._type):
            outputs = self._network(pictures.to(self.device, non_blocking=True))
        terms = self._detector.head.loss(outputs.objects, [Truth.of(labels, self.device) for labels in targets])
        if self._detector.shelf and shelves is not None:
            terms |= self._detector.shelf.loss(outputs.shelf, shelves.to(self.device))
        loss = torch.stack(list(terms.values())).sum()
        if not loss.isfinite():
            raise InputError(f"Training diverged at step {self.done + 1}. Lower learning_rate, and use a new --out.")

        self._detector.zero_grad()
        self._scaler.scale(loss).backward()
        for optimiser in self._optimisers:
            self._scaler.unscale_(optimiser)
        nn.utils.clip_grad_norm_(self._detector.parameters(), MAX_GRADIENT)
        for optimiser in self._optimisers:
            for group in optimiser.param_groups:
                group["lr"] = self._rate() * group["share"]
            self._scaler.step(optimiser)
        self._scaler.update()
        self.done += 1
        self._update_average()
        return loss.item()

    def _rate(self) -> float:
        """A short warm-up, then a straight line down."""
        steps = self._recipe.steps
        return self._recipe.learning_rate * min((self.done + 1) / min(0.1 * steps, 100), 1 - 0.98 * self.done / steps)

    @torch.no_grad()
    def _update_average(self) -> None:
        share = min(1.0, 20 / self.done)  # reaches back over about a twentieth of the steps so far
        for mean, now in zip(self.average.state_dict().values(), self._detector.state_dict().values(), strict=True):
            mean.copy_(mean.lerp(now, share) if now.is_floating_point() else now)

    def _parts(self) -> list[Any]:
        return [self._detector, self.average, self._scaler, *self._optimisers]

    def state(self) -> dict[str, Any]:
        return {"done": self.done, "parts": [part.state_dict() for part in self._parts()]}

    def restore(self, state: dict[str, Any]) -> None:
        self.done = state["done"]
        for part, saved in zip(self._parts(), state["parts"], strict=True):
            part.load_state_dict(saved)
