"""Adapters, of PEFT and of the adapters library."""
