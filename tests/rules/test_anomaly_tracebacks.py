"""How much of a forward op anomaly detection is charged with."""

import pytest

from traces import document, event, findings

STEP_US, CHECKS_US = 10_000, 3 * 200


def step(number, last_own_us):
    start = number * STEP_US
    yield event(f"ProfilerStep#{number + 5}", start, STEP_US, cat="user_annotation")
    for at, own_us in ((start + 10, 105), (start + 1500, 105), (start + 3000, last_own_us)):
        yield event("aten::addmm", at, 1400)
        yield event("aten::expand", at + own_us, 1)
        yield event("autograd::engine::evaluate_function: AddmmBackward0", at + 5000, 1000)
        yield event("aten::isnan", at + 5700, 100)
        yield event("aten::_is_any_true", at + 5800, 100)


@pytest.mark.parametrize(
    ("last_own_us", "stored_us"),
    [(105, 300), (305, 500), (1205, 500)],
    ids=["one traceback", "also a weight's and a bias's", "the rest is the op's own work"],
)
def test_an_op_stores_up_to_three_tracebacks(last_own_us, stored_us):
    trace = document([each for number in range(4) for each in step(number, last_own_us)])
    (finding,) = findings(trace, select=("debug-mode",))
    assert finding.gain == pytest.approx((CHECKS_US + stored_us) / STEP_US, abs=0.001)
