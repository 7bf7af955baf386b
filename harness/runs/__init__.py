"""The way of a run: resolve, plan, flow and record."""
