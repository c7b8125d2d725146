"""Speed and memory, as ratios measured in one run. Run each as `python -m benchmarks.NAME`; it prints JSON."""
