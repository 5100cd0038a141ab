"""What recorded a profile and what ran in it, which decide the terms that advice is given in."""

from tracelint.model.profile import Profile, per_profile
from tracelint.vocabulary import kernels, ops
from tracelint.vocabulary.kinds import Kind


def from_nvidia_tool(profile: Profile) -> bool:
    return profile.dialect in ("nsys", "nvprof", "ncu")


def has_torch_ops(profile: Profile) -> bool:
    return bool(profile.select(Kind.OP).matching(ops.ATEN).any())


@per_profile
def is_plain_cuda(profile: Profile) -> bool:
    """Whether the program shows no sign of PyTorch: not its profiler, its ops or its kernels."""
    own_kernels = profile.select(Kind.KERNEL).named(kernels.PYTORCH)
    return from_nvidia_tool(profile) and not has_torch_ops(profile) and not own_kernels
