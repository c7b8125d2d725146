"""The optimisation: one step at a time, with a running average of the weights."""

import copy
import math
from contextlib import nullcontext
from typing import Any

import torch
from torch import Tensor, distributed, nn

from densedet.errors import InputError
from densedet.inference.runtimes.memory import keep_freed_memory
from densedet.nets.detector import Detector
from densedet.nets.heads import Truth
from densedet.nets.precision import autocast, compute_type, without_tf32
from densedet.training.batches import Batch
from densedet.training.distillation import Teacher
from densedet.training.history import History
from densedet.training.muon import Muon
from densedet.training.recipe import Recipe

MAX_GRADIENT = 10.0
MAX_OVERFLOWS = 24
"""Steps in a row that fp16 may skip. By then the scaler has taken the loss's scale far below 1."""


class Trainer:
    def __init__(
        self, detector: Detector, recipe: Recipe, device: torch.device, teacher: Detector | None = None
    ) -> None:
        keep_freed_memory()
        self.done, self.history = 0, History()
        self.time_share = 0.0
        """Of the time that the steps may take, if that is limited. Whoever takes the steps keeps it."""
        self.average = copy.deepcopy(detector).to(device)
        """The weights to validate and keep: an average over the last steps."""
        self._detector, self._recipe, self.device = detector.to(device).train(), recipe, device
        for layer in detector.pyramid.layers_to(recipe.frozen_stride) if recipe.pretrained else ():
            layer.requires_grad_(False).eval()
        if recipe.only_shelf_head:
            if not detector.shelf:
                raise InputError("This network has no shelf head. Give it gap labels, or leave out `only_shelf_head`.")
            detector.requires_grad_(False).eval()
            detector.shelf.requires_grad_(True).train()
        self._network = nn.parallel.DistributedDataParallel(detector) if distributed.is_initialized() else detector
        self._teacher = Teacher(teacher, detector, device) if teacher else None
        self._type = torch.float32 if recipe.precision == "fp32" else compute_type(device)
        self._scaler = torch.amp.GradScaler(device.type, enabled=self._type == torch.float16)
        self._overflows = 0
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

    @property
    def progress(self) -> float:
        """From 0 to 1, by the steps or by the time, whichever is further on."""
        return min(max(self.done / (self._recipe.steps or math.inf), self.time_share), 1)

    def step(self, batch: Batch) -> float:
        """Learn from one batch, and return its loss. That is not finite where fp16 overflowed."""
        with without_tf32() if self._type == torch.float32 else nullcontext():
            loss = self._loss(batch)
            self._detector.zero_grad()
            self._scaler.scale(loss).backward()
        for optimiser in self._optimisers:
            self._scaler.unscale_(optimiser)
        # One verdict for both optimisers: clipping spreads an overflow to gradients that the scaler has already passed.
        if nn.utils.clip_grad_norm_(self._detector.parameters(), MAX_GRADIENT).isfinite():
            self._overflows = 0
            for optimiser in self._optimisers:
                for group in optimiser.param_groups:
                    group["lr"] = self._rate() * group["share"]
                optimiser.step()
        else:
            self._skip()
        self._scaler.update()
        self.done += 1
        self._update_average()
        if math.isfinite(value := loss.item()):
            self.history.losses.append((self.done, value))
        return value

    def _loss(self, batch: Batch) -> Tensor:
        pictures = torch.as_tensor(batch.pictures).to(self.device, non_blocking=True)
        with autocast(self.device, self._type):
            outputs, taught = self._network(pictures), self._teacher and self._teacher.answer(pictures)
        truths = [Truth.of(targets, self.device) for targets in batch.targets]
        if self._detector.classifier:
            truths = [truth._replace(labels=torch.zeros_like(truth.labels)) for truth in truths]
        terms = {} if self._recipe.only_shelf_head else self._detector.head.loss(outputs.objects, truths)
        if self._detector.shelf and batch.shelves is not None:
            terms |= self._detector.shelf.loss(outputs.shelf, torch.as_tensor(batch.shelves).to(self.device))
        if self._teacher and taught:
            terms |= self._teacher.loss(outputs, taught)
        return torch.stack(list(terms.values())).sum()

    def _skip(self) -> None:
        self._overflows += 1
        if not self._scaler.is_enabled() or self._overflows > MAX_OVERFLOWS:
            mend = (
                'Lower learning_rate or set precision = "fp32"' if self._scaler.is_enabled() else "Lower learning_rate"
            )
            raise InputError(f"Training diverged at step {self.done + 1}. {mend}, and use a new --out.")
        # The forward pass has put the overflow into the batch norms' statistics.
        for now, mean in zip(self._detector.buffers(), self.average.buffers(), strict=True):
            now.copy_(now.where(now.isfinite(), mean))

    def _rate(self) -> float:
        """A short warm-up, then a straight line down."""
        warmth = max((self.done + 1) / min(0.1 * (self._recipe.steps or math.inf), 100), self.time_share / 0.1)
        return self._recipe.learning_rate * min(warmth, 1 - 0.98 * self.progress)

    @torch.no_grad()
    def _update_average(self) -> None:
        share = min(1.0, 20 / self.done)  # reaches back over about a twentieth of the steps so far
        for mean, now in zip(self.average.state_dict().values(), self._detector.state_dict().values(), strict=True):
            mean.copy_(mean.lerp(now, share) if now.is_floating_point() else now)

    def _parts(self) -> list[Any]:
        return [self._detector, self.average, self._scaler, *self._optimisers]

    def state(self) -> dict[str, Any]:
        parts, history = [part.state_dict() for part in self._parts()], self.history.model_dump_json()
        return {"done": self.done, "time_share": self.time_share, "history": history, "parts": parts}

    def restore(self, state: dict[str, Any]) -> None:
        self.done, self.time_share = state["done"], state.get("time_share", 0.0)
        self.history = History.model_validate_json(state.get("history", "{}"))
        for part, saved in zip(self._parts(), state["parts"], strict=True):
            if saved:  # without fp16 the scaler has no state, and one that is in use refuses that
                part.load_state_dict(saved)
