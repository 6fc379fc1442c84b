"""Uses one of the extras that users install, in an environment that has nothing else. With no name, lists them."""

import subprocess
import sys


def huggingface():
    import jinja2

    assert jinja2.Template("{{ 1 + 1 }}").render() == "2"


def distributed():
    command = [sys.executable, "-m", "rushlight", "launch", "--nproc-per-node=2", __file__, "rank"]
    assert subprocess.check_output(command, text=True).count("3") == 2


def rank():
    import torch

    torch.distributed.init_process_group()
    torch.distributed.all_reduce(total := torch.tensor(torch.distributed.get_rank() + 1))
    print(total.item())


def cuda():
    import torch

    try:
        assert torch.ones(2, device="cuda").sum().item() == 2
    except (RuntimeError, AssertionError) as error:
        assert not torch.cuda.is_available() and "driver" in str(error) and "pip install" not in str(error), error


def scipy():
    import torch

    matrix = torch.tensor([[1.0, 2.0], [3.0, 4.0]])
    permutation, lower, upper = torch.linalg.lu(matrix)
    torch.testing.assert_close(permutation @ lower @ upper, matrix)


if __name__ == "__main__":
    if sys.argv[1:]:
        globals()[sys.argv[1]]()
    else:
        print("huggingface distributed cuda scipy")
