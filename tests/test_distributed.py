"""Real MPI jobs on this machine: what the ranks compute, how they are started, and how they fail."""

import os
import re
import subprocess
import sys
import sysconfig
import textwrap
from pathlib import Path

import psutil
import pytest

import rushlight
from rushlight.rank_variables import launch_variables

ROOT = Path(__file__).parent.parent
RUSHLIGHT = [sys.executable, "-m", "rushlight"]
MPIEXEC = [Path(sysconfig.get_path("scripts")) / "mpiexec", "-n", "2", *RUSHLIGHT]
LAUNCH = [*RUSHLIGHT, "launch", "--nproc-per-node", "2"]
TINY_GPT = [ROOT / "examples/train_gpt.py", "--width=16", "--layers=1", "--context=8", "--sample-length=5"]
FAULT_SECONDS = 30
LINGER = "import threading; dist.mpi.GRACE_SECONDS = 0.2; threading.Thread(target=time.sleep, args=[600]).start()"
JOIN = """
import datetime, os, sys, time, torch, torch.distributed as dist
dist.init_process_group("gloo", timeout=datetime.timedelta(seconds=600))
"""


def run(command, folder, source=None, limit=120, **variables):
    if source:
        (folder / "program.py").write_text(textwrap.dedent(source))
        command = [*command, "program.py"]
    return subprocess.run(
        command, cwd=folder, env=os.environ | variables, capture_output=True, text=True, timeout=limit, input=""
    )


def test_every_operation_on_three_ranks(tmp_path):
    program = ROOT / "tests/ranks/operations.py"
    result = run([*RUSHLIGHT, "launch", "--standalone", "--nproc_per_node=3", program], tmp_path)
    assert result.returncode == 0, result.stderr
    assert result.stdout.count("passed") == program.read_text().count("@check") + 1


@pytest.mark.parametrize(
    "launcher, fault, others, cause",
    [
        (LAUNCH, "raise KeyError('the cause')", "time.sleep(600)", "(?s)rank 1 of 2 failed.*KeyError: 'the cause'"),
        (MPIEXEC, "sys.excepthook = print; raise KeyError('the cause')", "time.sleep(600)", "the cause"),
        (MPIEXEC, "sys.exit('the cause')", "time.sleep(600)", "the cause"),
        (LAUNCH, f"{LINGER}; raise KeyError('the cause')", "dist.barrier()", "the cause"),
        (LAUNCH, "os.kill(os.getpid(), 9)", "dist.barrier()", "signal 9"),
        (MPIEXEC, "sys.exit(0)", "dist.all_reduce(torch.ones(1))", "rank 1 has ended without"),
        (LAUNCH, "time.sleep(600)", "dist.barrier(timeout=datetime.timedelta(seconds=0.2))", "timed out on rank 0"),
        (LAUNCH, "time.sleep(600)", "dist.monitored_barrier(None, datetime.timedelta(seconds=0.2))", r"ranks \[1\]"),
    ],
)
def test_one_ranks_fault_ends_the_job_with_its_cause(launcher, fault, others, cause, tmp_path):
    result = run(launcher, tmp_path, f"{JOIN}if dist.get_rank():\n    {fault}\n{others}", FAULT_SECONDS)
    assert result.returncode != 0
    assert re.search(cause, result.stdout + result.stderr), result


@pytest.mark.parametrize("launcher", [LAUNCH, MPIEXEC])
def test_a_rank_that_fails_before_it_joins_ends_the_job(launcher, tmp_path):
    source = "import os\nif os.environ['RANK'] == '1':\n    (log := open('log', 'w')).write('kept'); {}['the cause']"
    result = run(launcher, tmp_path, source + JOIN, FAULT_SECONDS)
    assert result.returncode != 0 and "KeyError: 'the cause'" in result.stderr
    assert (tmp_path / "log").read_text() == "kept"


def test_a_callback_that_raises_does_not_stop_the_others(capsys):
    future = rushlight.futures.Future()
    future.add_done_callback(lambda _: 1 / 0)
    following = future.then(lambda done: done.value() + 1)
    future.set_result(1)
    assert following.value() == 2 and "ZeroDivisionError" in capsys.readouterr().err


def test_joining_times_out_if_a_rank_never_does(tmp_path):
    source = "import os, time\ntime.sleep(600 * int(os.environ['RANK']))" + JOIN.replace("600", "0.5")
    result = run(LAUNCH, tmp_path, source, FAULT_SECONDS)
    assert result.returncode != 0 and "Timeout" in result.stderr and "init_process_group" in result.stderr


def test_accelerate_trains_on_the_ranks(tmp_path):
    source = """
        import accelerate, torch
        accelerator = accelerate.Accelerator(cpu=True, kwargs_handlers=[accelerate.DistributedDataParallelKwargs()])
        model = accelerator.prepare(torch.nn.Linear(1, 1))
        accelerator.backward(model(torch.tensor([accelerator.process_index + 1.0])))
        accelerator.print(accelerator.gather(model.module.weight.grad).tolist())
    """
    result = run(LAUNCH, tmp_path, source)
    assert result.stdout == "[[1.5], [1.5]]\n", result.stderr


def test_arguments_reach_the_program_and_the_cores_are_shared(tmp_path, monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    (tmp_path / "show.py").write_text("import sys, torch; sys.stdout.write(f'{sys.argv[1:], torch.get_num_threads()}')")
    arguments = ["-n", ":", "a b; $HOME", "--module"]
    result = run([*RUSHLIGHT, "-m", "torch.distributed.run", "--nproc-per-node=2", "-m", "show", *arguments], tmp_path)
    cores = int(run([sys.executable, "-c", "import rushlight; print(rushlight.get_num_threads())"], tmp_path).stdout)
    assert result.stdout == 2 * str((arguments, max(1, cores // 2))), result.stderr


def test_a_program_that_spawns_its_ranks_is_given_a_command_that_works(tmp_path):
    source = """
        import torch, torch.distributed as dist
        def work(rank, size):
            dist.init_process_group("gloo", rank=rank, world_size=size)
            dist.all_reduce(total := torch.tensor(rank + 1))
            print(f"total {total}")
        if __name__ == "__main__":
            torch.multiprocessing.spawn(work, (2,), nprocs=2)
    """
    result = run(RUSHLIGHT, tmp_path, source)
    assert result.returncode != 0 and "total" not in result.stdout
    assert "rushlight launch --nproc-per-node 2 program.py" in result.stderr
    assert run(LAUNCH, tmp_path, source).stdout.count("total 3") == 2
    assert run([*LAUNCH[:-1], "1"], tmp_path, source.replace("2", "1")).stdout == "total 1\n"


def test_ranks_that_another_launcher_started_do_not_train_alone(tmp_path):
    result = run(RUSHLIGHT, tmp_path, JOIN, RANK="0", WORLD_SIZE="2")
    assert result.returncode != 0 and "rushlight launch --nproc-per-node 2" in result.stderr


@pytest.mark.parametrize("variables, prefix", [({}, "sys.modules['mpi4py'] = None"), ({"MPI4PY_LIBMPI": "none"}, "")])
def test_without_mpi_the_message_has_the_install_command(variables, prefix, tmp_path):
    result = run(RUSHLIGHT, tmp_path, f"import sys\n{prefix}{JOIN}", **variables)
    assert result.returncode != 0 and "pip install mpi4py mpich" in result.stderr


@pytest.mark.parametrize(
    "given, expected",
    [
        ("OMPI_COMM_WORLD_ RANK=5 SIZE=8 LOCAL_RANK=1 LOCAL_SIZE=4", [5, 8, 1, 4, 4]),
        ("SLURM_ PROCID=9 STEP_NUM_TASKS=10 LOCALID=1 STEP_TASKS_PER_NODE=4(x2),2 NODEID=2", [9, 10, 1, 2, 8]),
        ("SLURM_ PROCID=0 NTASKS=4 LOCALID=0", []),  # a batch script, outside srun
    ],
)
def test_the_variables_of_other_launchers(given, expected, monkeypatch):
    monkeypatch.setattr(os, "cpu_count", lambda: 16)
    prefix, *pairs = given.split()
    found = launch_variables(dict((prefix + pair).split("=") for pair in pairs), 16)
    names = "RANK", "WORLD_SIZE", "LOCAL_RANK", "LOCAL_WORLD_SIZE", "OMP_NUM_THREADS"
    assert found == dict(zip(names, map(str, expected), strict=False))


def test_the_gpt_on_two_ranks_is_killed_resumes_and_reaches_the_parameters_of_one_process(tmp_path):
    options = [*TINY_GPT, "--report-every=2", "--learning-rate=1e-3"]
    job = subprocess.Popen([*LAUNCH, *options, "--steps=100000"], cwd=tmp_path, stdout=subprocess.PIPE, text=True)
    with job:
        next(line for line in job.stdout if line.startswith("step") and line.split()[1].startswith("4/"))
        psutil.Process(job.pid).children(recursive=True)[-1].kill()
        job.communicate(timeout=FAULT_SECONDS)
    assert job.returncode != 0
    # The schedule is the same up to here for both lengths of run.
    steps = f"--steps={max(30, 2 * rushlight.load(tmp_path / 'checkpoints/gpt.pt')['step'])}"
    resumed = run([*LAUNCH, *options, steps, "--resume"], tmp_path)
    assert resumed.returncode == 0 and resumed.stdout.count("resuming after step") == 1, resumed.stderr
    assert run([*RUSHLIGHT, *options, steps, "--checkpoint=alone.pt"], tmp_path).returncode == 0
    together, alone = (rushlight.load(tmp_path / name)["model"] for name in ("checkpoints/gpt.pt", "alone.pt"))
    # The keys' bias has no effect on attention, so its gradient is rounding error, which Adam magnifies.
    for parameters in (together, alone):
        parameters["blocks.0.queries_keys_values.bias"][16:32] = 0
    rushlight.testing.assert_close(together, alone)
