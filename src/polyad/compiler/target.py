"""The machine that code is for, which need not be this one."""

from __future__ import annotations

from dataclasses import dataclass

from polyad.threads import cached_property


@dataclass(frozen=True)
class Target:
    """`triple`, `cpu` and `features` are as LLVM spells them.

    The caches are those of one core, and are not measured: they choose the order of sums, which should differ
    between as few machines as can be.
    """

    triple: str
    cpu: str
    features: str
    first_cache_bytes: int = 32 << 10
    second_cache_bytes: int = 512 << 10

    @cached_property
    def register_bytes(self) -> int:
        features = self.features.split(",")
        return 64 if "+avx512f" in features else 32 if "+avx2" in features else 16

    @property
    def is_arm(self) -> bool:
        return self.triple.startswith(("aarch64", "arm64"))

    @property
    def registers(self) -> int:
        """How many vector registers there are."""
        return 32 if self.register_bytes == 64 or self.is_arm else 16

    @property
    def gain_of_lanes(self) -> int:
        """The most that vectors are taken to speed a loop up by."""
        return min(self.register_bytes // 8, 4)

    @property
    def has_masks(self) -> bool:
        """Whether a masked load or store is an instruction. With NEON or SSE it is a branch for each lane."""
        return self.register_bytes > 16

    @property
    def has_free_masks(self) -> bool:
        """Whether a masked load or store costs no more than a plain one, as with AVX-512."""
        return self.register_bytes == 64
