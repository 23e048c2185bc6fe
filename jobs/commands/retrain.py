import os

from jobs.retrain_options import RetrainOptions

Options = RetrainOptions


def run(options: Options) -> None:
    from jobs.retrain import retrain

    # Huge pages for torch's large tensors, which the kernel would otherwise map page by page at every step.
    os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")
    if int(os.environ.get("WORLD_SIZE", 1)) > 1:  # torchrun sets it.
        # LightGCN too, or the other ranks would load PyG while rank 0 waits for their first step.
        from recsys import distributed
        from recsys.device import choose_device
        from recsys.models import lightgcn  # noqa: F401

        distributed.run(lambda: retrain(options), choose_device(options.device))
    else:
        retrain(options)
