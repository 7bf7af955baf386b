"""How a person names devices."""

import re

from harness.errors import InputError

_ONE = r"(cpu|cuda:(0|[1-9]\d?))"


def device_names(written: str) -> str:
    names = written.lower().replace(" ", "")
    if not re.fullmatch(rf"auto|mps|cuda|{_ONE}(,{_ONE})*", names):
        raise InputError("use auto, cpu, mps, cuda or cuda:N, or several such as cuda:0,cuda:2")
    return names
