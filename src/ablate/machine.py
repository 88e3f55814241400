"""This machine's processor and memory, found without importing torch."""

import ctypes
import functools
import math
import os
import platform
from pathlib import Path

CGROUP = Path("/sys/fs/cgroup")


def cores() -> int:
    """Within the process's affinity and its container's quota."""
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    quota = _words(CGROUP / "cpu.max") or [
        *_words(CGROUP / "cpu/cpu.cfs_quota_us"),
        *_words(CGROUP / "cpu/cpu.cfs_period_us"),
    ]
    if quota and quota[0].isdigit():
        return min(allowed or 1, math.ceil(int(quota[0]) / int(quota[1])))
    return allowed or 1


def memory_bytes() -> int:
    limits = _words(CGROUP / "memory.max") + _words(CGROUP / "memory/memory.limit_in_bytes")
    physical = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    return min([physical, *(int(limit) for limit in limits if limit.isdigit())])


def keep_freed_memory() -> None:
    """glibc would return each feature map to the system when it is freed, and fault it in again."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold = -1, -3
        for setting in (trim_threshold, mmap_threshold):
            ctypes.CDLL(None).mallopt(setting, 1 << 30)


def cpu_name() -> str:
    return _cpu_facts().get("model name") or platform.processor() or platform.machine()


def cpu_has_bf16() -> bool:
    return bool({"avx512_bf16", "amx_bf16"} & set(_cpu_facts().get("flags", "").split()))


@functools.cache
def _cpu_facts() -> dict[str, str]:
    path = Path("/proc/cpuinfo")
    first_core = path.read_text().partition("\n\n")[0] if path.exists() else ""
    pairs = (line.partition(":") for line in first_core.splitlines())
    return {key.strip(): value.strip() for key, _, value in pairs}


def _words(path: Path) -> list[str]:
    return path.read_text().split() if path.exists() else []
