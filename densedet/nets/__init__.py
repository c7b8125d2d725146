"""The networks, in torch: backbones, pyramids and heads."""
