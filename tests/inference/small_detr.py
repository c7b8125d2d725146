"""A DETR with few and random weights, and a hub cache that holds it."""

import torch
from transformers import DetrConfig, DetrForObjectDetection, DetrImageProcessor, ResNetConfig

from tests.driving import write_files


def small_detr(cache, name):
    """Returns its folder in the cache, the network and its processor."""
    torch.manual_seed(0)
    backbone = ResNetConfig(embedding_size=8, hidden_sizes=[8, 16], depths=[1, 1], out_features=["stage2"])
    sizes = {"d_model": 32, "encoder_layers": 1, "decoder_layers": 1, "encoder_ffn_dim": 32, "decoder_ffn_dim": 32}
    config = DetrConfig(backbone_config=backbone, id2label={0: "can", 1: "box"}, num_queries=20, init_std=0.3, **sizes)
    network = DetrForObjectDetection(config).eval()
    processor = DetrImageProcessor(size={"shortest_edge": 96, "longest_edge": 160})
    commit = "a" * 40
    folder = write_files(cache / f"models--{name.replace('/', '--')}", {"refs/main": commit}) / "snapshots" / commit
    for part in (network, processor):
        part.save_pretrained(folder)
    return folder, network, processor
