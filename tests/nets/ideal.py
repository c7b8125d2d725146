"""What a perfect network would put out. Each function takes a head's real outputs for one picture, and its labels."""

import torch
from torch.nn.functional import one_hot
from torchvision.ops import box_iou

from densedet.nets.decoding import decode_candidates
from densedet.nets.heads import build_head
from densedet.nets.heads.cornernet import CornerNetHead
from densedet.nets.heads.extremenet import ExtremeNetHead
from densedet.nets.heads.fsaf import FsafHead
from densedet.nets.heads.keypoints import Maps, locate
from densedet.nets.heads.priors import corners
from densedet.nets.heads.soft_iou import SoftIouHead

SURE = 12.0


def candidates_of(architecture, outputs, frame, min_objectness, picture=0):
    """What a head's outputs decode to."""
    predictions = build_head(architecture.head, 2, architecture.pyramid.strides, 1).predictions(outputs)
    arrays = {name: batch[picture].detach().numpy() for name, batch in predictions.items()}
    return decode_candidates(architecture, arrays, frame, min_objectness)


def _logits(positive, labels, like):
    return ((one_hot(labels, like.shape[-1]) * positive[:, None]) * 2 * SURE - SURE)[None]


def _soft_iou(head, outputs, truth):
    if not len(truth.boxes):
        return outputs._replace(objectness=outputs.objectness - SURE)
    overlaps = box_iou(truth.boxes, corners(outputs.priors))
    owner, positive = overlaps.argmax(0), torch.zeros(len(outputs.priors), dtype=torch.bool)
    best = overlaps.argmax(1)
    owner[best], positive[best] = torch.arange(len(best)), True
    objectness = _logits(positive, truth.labels[owner], outputs.objectness)
    return outputs._replace(objectness=objectness, boxes=truth.boxes[owner][None], soft_iou=outputs.soft_iou + SURE)


def _fsaf(head, outputs, truth):
    free, *anchored = outputs
    goals = head.goals(free, 0, truth)
    free = free._replace(objectness=_logits(goals.positive, goals.labels, free.objectness), boxes=goals.boxes[None])
    return [free, *(branch._replace(objectness=branch.objectness - SURE) for branch in anchored)]


def keypoint_maps(head, outputs, truth):
    """The training targets themselves, and an embedding of its own for each object."""
    shape, points = outputs[-1].heat.shape[1:], head.keypoints(truth) / head.stride
    at, extras = locate(points, shape), torch.zeros_like(outputs[-1].extras[0])
    if not len(truth.boxes):
        return [Maps(outputs[-1].heat - SURE, extras[None])]
    within = points - torch.stack([at.columns, at.rows], -1)
    embeddings = torch.arange(points.shape[1])[:, None].expand(len(points), -1, 1)
    extras[at] = torch.cat([within, embeddings], -1)[..., : extras.shape[-1]]
    return [Maps(head.wanted_heat(at, truth, shape).logit(1e-6)[None], extras[None])]


IDEAL = {SoftIouHead: _soft_iou, FsafHead: _fsaf, CornerNetHead: keypoint_maps, ExtremeNetHead: keypoint_maps}
