"""Measurements that take minutes. Run each as `python -m benchmarks.NAME` on an idle machine."""
