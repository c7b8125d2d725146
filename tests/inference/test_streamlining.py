"""The quick layers against PyTorch's own."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

from densedet.inference.file import Model
from densedet.inference.streamlining import streamlined
from densedet.inference.winograd import WinogradConv
from densedet.nets.layers import HalvingMaxPool


@given(st.integers(1, 2), st.integers(1, 70), st.integers(1, 70), st.sampled_from([32, 35]), st.booleans())
@torch.inference_mode()
def test_winograds_convolution_equals_the_plain_one(count, height, width, channels, bias):
    torch.manual_seed(0)
    conv, features = nn.Conv2d(channels, 41, 3, padding=1, bias=bias), torch.randn(count, channels, height, width)
    torch.testing.assert_close(WinogradConv(conv)(features), conv(features), atol=1e-4, rtol=0)


@pytest.mark.parametrize("options", [{"stride": 2}, {"dilation": 2}, {"groups": 2}, {"padding_mode": "reflect"}])
def test_other_convolutions_are_left_alone(options):
    assert WinogradConv.suits(nn.Conv2d(32, 32, 3, padding=1))
    assert not WinogradConv.suits(nn.Conv2d(32, 32, 3, padding=1, **options))


@pytest.mark.parametrize("size", [(8, 6), (7, 6), (2, 2)])
def test_the_quick_pooling_equals_torchs(size):
    features = torch.randn(2, 3, *size)
    assert torch.equal(HalvingMaxPool()(features), nn.MaxPool2d(3, 2, 1)(features))


@pytest.mark.parametrize("height", [32, 256, 544])
def test_the_bundled_network_computes_the_same_streamlined(height):
    detector = Model.load().detector().eval()
    pictures = torch.randint(0, 256, (1, height, 64, 3), dtype=torch.uint8, generator=torch.Generator().manual_seed(0))
    quick = streamlined(detector, torch.device("cpu"), torch.float32)
    torch.testing.assert_close(quick(pictures).objects, detector(pictures).objects, atol=2e-3, rtol=1e-3)
