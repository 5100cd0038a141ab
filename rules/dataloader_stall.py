from collections.abc import Iterator

from tracelint import Evidence, Finding, GradedRule, Profile
from tracelint.analysis import counted, data_loaders, duration
from tracelint.testing import flags, kernel, load_batch, op, passes, steps, sync

ADD_WORKERS = (
    "Load in the background: `DataLoader(..., num_workers=4, pin_memory=True, "
    "persistent_workers=True)`."
)
FASTER_LOADING = (
    "Raise `num_workers`, or make each sample cheaper: decode and resize ahead of time, read from "
    "a local disk, or augment on the GPU."
)
WORKERS = {False: ", with no workers", True: ": the workers cannot keep up", None: ""}


class DataloaderStall(GradedRule):
    """The GPU sits idle while the next batch is loaded.

    ## Why it matters

    Without workers, a DataLoader reads and transforms each batch on the thread that feeds the GPU.
    With too few, that thread waits for them. Only the time in which the GPU has run out of work
    counts; a wait hidden behind earlier kernels costs nothing.

    ## How to fix it

    ```python
    # Before
    loader = DataLoader(dataset, batch_size=32)

    # After
    loader = DataLoader(
        dataset, batch_size=32, num_workers=4, pin_memory=True, persistent_workers=True
    )
    ```

    ## When to ignore it

    When the profile covers only an epoch's first batches, while the workers start, or when you
    turned the workers off to debug.
    """

    name = "dataloader-stall"
    needs = Evidence.HOST_OPS

    def check(self, profile: Profile) -> Iterator[Finding]:
        for loader in data_loaders(profile):
            batches, idle = loader.batches, loader.gpu_idle_us
            severity = self.grade(profile, batches.time_us if idle is None else 0, idle)
            if not severity:
                continue
            if idle is None:
                effect = "This profile does not show whether a GPU idles meanwhile."
            else:
                idles = "idles for" if profile.kind == "trace" else "may idle for up to"
                effect = f"The GPU {idles} {duration(idle)} of that."
            yield self.finding(
                batches,
                f"Loading {counted(batches.count, 'batch', 'batches')} takes "
                f"{duration(batches.time_us)}{WORKERS[loader.has_workers]}. {effect}",
                fix=FASTER_LOADING if loader.has_workers else ADD_WORKERS,
                subject="DataLoader",
                variant={False: "no workers", True: "workers", None: ""}[loader.has_workers],
                severity=severity,
                recoverable_us=idle,
            )

    examples = (
        flags(
            steps(3, load_batch(ms=40), kernel(ms=60), sync()),
            title="no workers",
            severity="warning",
            count=3,
            says="num_workers=4",
        ),
        flags(
            steps(3, load_batch(ms=90, workers=True), kernel(ms=60)),
            title="too few workers",
            says="cannot keep up",
        ),
        flags(steps(3, load_batch(ms=90), kernel(ms=20)), title="in a table", as_table=True),
        flags(
            steps(3, load_batch(ms=40), op("aten::mm", ms=60)),
            title="without GPU times, the gain is unknown",
            severity="info",
        ),
        passes(steps(3, kernel(ms=60), load_batch(ms=40)), title="a wait hidden behind GPU work"),
    )
