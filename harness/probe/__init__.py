"""The method `probe`: an LSTM learns to write human explanations from a frozen model's states.

After MacAvoy and Cheng (2023). docs/probes.md says what differs, and why.
"""

VERSION = 1
"""Part of every probe's cache key. Raise it when a change can alter a probe that is fitted to the same inputs."""
