"""An NVIDIA card that torch cannot use is refused: a run on the CPU would be slow, and keep a CPU's defaults."""

import os
import shutil
import subprocess

import torch

from graftmt.errors import UserError

_OTHER_BUILD = (
    "Install a build of torch 2.11 or later that suits it, from https://pytorch.org/get-started/locally/, "
    "or train on the CPU with --train.use_cpu=true."
)
_LEAST_DRIVER = {"12": 525, "13": 580}


def refuse_idle_card() -> None:
    """Call this when torch finds no accelerator."""
    hidden = os.environ.get("CUDA_VISIBLE_DEVICES", "0").strip() in ("", "-1", "NoDevFiles")
    if hidden or not (tool := shutil.which("nvidia-smi")):
        return
    query = [tool, "--query-gpu=name,driver_version", "--format=csv,noheader"]
    answer = subprocess.run(query, capture_output=True, text=True, errors="replace", check=False)
    if "version mismatch" in answer.stdout + answer.stderr:
        raise UserError(
            "The NVIDIA driver was updated while this machine ran, so its card cannot be used. Restart the machine, "
            "or train on the CPU with --train.use_cpu=true."
        )
    if answer.returncode or ", " not in answer.stdout:
        return
    card, _, driver = answer.stdout.splitlines()[0].rpartition(", ")
    cuda, build = torch.version.cuda, f"torch {torch.__version__}"
    if not cuda:
        cause = f"{build} was built without CUDA"
    elif int(driver.partition(".")[0]) < (least := _LEAST_DRIVER.get(cuda.partition(".")[0], 0)):
        cause = f"{build} has CUDA {cuda}, which needs driver {least} or later, and the driver is {driver}"
    else:
        visible = os.environ.get("CUDA_VISIBLE_DEVICES", "not set")
        cause = f"CUDA {cuda} of {build} does not start on driver {driver}, with CUDA_VISIBLE_DEVICES {visible}"
    raise UserError(f"This machine's {card} cannot be used: {cause}. {_OTHER_BUILD}")


def check_kernels(device: torch.device) -> None:
    """torch counts a card as available even if its build holds no code for it, as CUDA 13's holds none for a V100."""
    try:
        torch.ones(1, device=device).add(1).item()
    except RuntimeError as error:
        if "no kernel image" not in str(error):
            raise UserError(
                f"The GPU cannot be used: {str(error).splitlines()[0]}. Check it with nvidia-smi."
            ) from None
        capability = ".".join(map(str, torch.cuda.get_device_capability(device)))
        raise UserError(
            f"This machine's {torch.cuda.get_device_name(device)} cannot be used: torch {torch.__version__} has no "
            f"kernels for its compute capability, {capability}. {_OTHER_BUILD}"
        ) from None
