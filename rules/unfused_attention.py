from collections.abc import Iterator

from tracelint import Evidence, Finding, GradedRule, Profile, Severity
from tracelint.analysis import counted, gpu_time, kernel_gain, percent, unfused_attention
from tracelint.testing import flags, kernel, op, passes, steps

USE_SDPA = "Replace the three with `torch.nn.functional.scaled_dot_product_attention(q, k, v)`."
LEAVE_MATH = (
    "Run it under `torch.nn.attention.sdpa_kernel(SDPBackend.FLASH_ATTENTION)`, which "
    "warns why the "
    "fused kernel is refused. Usual causes: the dtype, the head size, or inputs that are not 4-D."
)
PRODUCT = op("aten::bmm", kernel("gemm", ms=2))
SCORES = op("aten::_softmax", kernel("softmax", ms=2), shapes=[[8, 12, 1024, 1024]])
MATH = op("aten::_scaled_dot_product_attention_math", PRODUCT, SCORES, PRODUCT)


class UnfusedAttention(GradedRule):
    """Attention writes out its whole matrix of scores.

    ## Why it matters

    A product, a softmax and a product move a matrix that grows with the square of the sequence
    through memory several times. Flash, memory-efficient and cuDNN attention never store it. The
    estimate is half of the forward kernels' time, while the GPU is the bottleneck; backward gains
    too, and is not counted.

    ## How to fix it

    ```python
    # Before
    scores = q @ k.transpose(-2, -1) / math.sqrt(q.size(-1))
    out = scores.softmax(-1) @ v

    # After
    out = torch.nn.functional.scaled_dot_product_attention(q, k, v)
    ```

    ## When to ignore it

    When you need the attention weights themselves, or a change to the scores that no fused kernel
    offers; `flex_attention` covers many of those.
    """

    name = "unfused-attention"
    needs = Evidence.HOST_OPS | Evidence.GPU_WORK

    def check(self, profile: Profile) -> Iterator[Finding]:
        for attention in unfused_attention(profile):
            gain = kernel_gain(profile, attention.kernel_us / 2)
            if not (severity := self.grade(profile, attention.kernel_us, gain, on_gpu=True)):
                continue
            how = "as matmul, softmax and matmul" if attention.by_hand else "on SDPA's math backend"
            doubt = "" if attention.shapes_known else " Without shapes, this may be something else."
            yield self.finding(
                attention.calls,
                f"Attention runs {how} in {counted(attention.calls.count, 'call')}, which takes "
                f"{percent(attention.kernel_us, gpu_time(profile))} of GPU time.{doubt}",
                fix=USE_SDPA if attention.by_hand else LEAVE_MATH,
                subject="matmul, softmax, matmul" if attention.by_hand else "math backend",
                severity=severity if attention.shapes_known else Severity.INFO,
                observed_us=attention.kernel_us,
                recoverable_us=gain,
            )

    examples = (
        flags(steps(3, PRODUCT, SCORES, PRODUCT), title="by hand", severity="warning", count=3),
        flags(steps(3, MATH), title="the math backend", count=3, says="math backend"),
        flags(steps(3, MATH), title="in a table", as_table=True),
        passes(
            steps(3, op("aten::_scaled_dot_product_flash_attention", kernel("flash_fwd", ms=6))),
            title="the flash backend",
        ),
        passes(
            steps(3, PRODUCT, op("aten::_softmax", kernel(ms=2), shapes=[[8, 512, 10]]), PRODUCT),
            title="a softmax that is not over square scores",
        ),
    )
