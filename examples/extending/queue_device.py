"""An asynchronous device: its memory lies at addresses that the host cannot follow, and a thread runs its kernels.

The host only puts work on a queue, and waits when it reads a result, as with a GPU. The thread stands for the
accelerator's processor, and borrows the CPU's loops to do the arithmetic.

    python examples/extending/queue_device.py
"""

import bisect
import collections
import copy
import queue
import threading
import time
from concurrent.futures import Future

import rushlight
from rushlight import extending, nn
from rushlight.declare import kernels, ops


class QueueBackend(extending.Backend):
    device_count = 2

    def __init__(self):
        self.addresses = []  # of every block, in rising order
        self.memory = {}  # each block's bytes, by address
        self.top = 1 << 62  # the next address: no pointer of the host's is this high
        self.spare = collections.defaultdict(collections.deque)  # released blocks, by size
        self.allocating = threading.Lock()
        self.work = queue.Queue()
        self.error = None
        threading.Thread(target=self.serve, daemon=True).start()

    # The stream

    def serve(self):
        with rushlight.inference_mode():
            while True:
                function, args = self.work.get()
                try:
                    function(*args)
                except Exception as error:
                    self.error = self.error or error
                self.work.task_done()

    def launch(self, function, *args):
        """Queues a call. Addresses and shapes are read now, and elements when its turn comes."""
        self.work.put((function, [self.window(a) if isinstance(a, rushlight.Tensor) else a for a in args]))

    def synchronize(self, index=None):
        self.work.join()
        error, self.error = self.error, None
        if error:
            raise error

    # The clock, for the profiler

    def mark_time(self, index):
        mark = Future()
        self.launch(lambda: mark.set_result(time.perf_counter()))
        return mark

    def seconds_between(self, earlier, later):
        return later.result() - earlier.result()

    # Memory

    def allocate(self, nbytes, index):
        with self.allocating:
            if self.spare[nbytes]:
                return self.spare[nbytes].pop()
            address = self.top
            self.memory[address] = rushlight.UntypedStorage(nbytes, device="cpu")
            self.addresses.append(address)
            self.top += nbytes + -nbytes % 256
            return address

    def release(self, address, nbytes, index):
        # The block may be handed out at once: whatever writes to it next is queued behind whatever still reads it.
        self.spare[nbytes].append(address)

    def window(self, tensor):
        """The processor's own view of a tensor's elements."""
        if tensor.is_cpu:
            return tensor
        view = rushlight.empty(0, dtype=tensor.dtype, device="cpu")
        if not tensor.numel():
            return view.view(tensor.shape)
        block = self.addresses[bisect.bisect(self.addresses, tensor.data_ptr()) - 1]
        offset = (tensor.data_ptr() - block) // tensor.element_size()
        return view.set_(self.memory[block], offset, tensor.shape, tensor.stride())

    # Copies

    def copy(self, to, source):
        self.launch(rushlight.Tensor.copy_, to, source)

    def upload(self, to, source):
        self.copy(to, source.clone())  # the caller may change its own tensor before the copy runs

    def download(self, to, source):
        self.copy(to, source)
        self.synchronize()

    # The required kernels. A real device would compile each formula from its declaration.

    def pointwise(self, declaration, dtype, out, *arguments):
        self.launch(
            lambda out, *arguments: out.copy_(declaration.operator.run(arguments, None, False)), out, *arguments
        )

    def reduction(self, declaration, dtype, out, input):
        def fold(out, input):
            # The extra dimension keeps the list from being empty, which would mean all of them.
            dims = [dim for dim in range(out.ndim) if out.shape[dim] != input.shape[dim]] + [out.ndim]
            out.copy_(getattr(ops, declaration.base_name)(input.to(dtype).unsqueeze(-1), dims, True).squeeze(-1))

        self.launch(fold, out, input)

    def matmul(self, out, left, right, addend):
        self.launch(kernels.matmul, out, left, right, addend)

    def gather(self, items, table, index, dim, from_end):
        self.launch(kernels.gather, items, table, index, dim, from_end)

    def scatter(self, table, items, index, dim, from_end, mode):
        self.launch(kernels.scatter, table, items, index, dim, from_end, mode)

    def sort_leading(self, input, values, positions, dim, descending):
        self.launch(kernels.sort_leading, input, values, positions, dim, descending)


backend = QueueBackend()
device = extending.register_device("queue", backend)


def train(model, device, steps=20):
    """The losses of a copy of `model` that learns, on `device`, which half of a noisy image is the brighter."""
    rushlight.manual_seed(1)
    model = copy.deepcopy(model).to(device)
    optimizer = rushlight.optim.AdamW(model.parameters(), lr=0.02)
    losses = []
    for _ in range(steps):
        images = rushlight.randn(32, 1, 8, 8, device=device)
        labels = rushlight.randint(2, (32,), device=device)
        images[:, 0, :4] += labels.view(-1, 1, 1) * 2 - 1
        loss = nn.functional.cross_entropy(model(images), labels)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        losses.append(loss.detach())  # reading it here would make the host wait
    return rushlight.stack(losses).cpu()


def main():
    rushlight.manual_seed(0)
    model = nn.Sequential(
        nn.Conv2d(1, 4, 3, padding=1, bias=False),
        nn.BatchNorm2d(4),
        nn.GELU(),
        nn.MaxPool2d(2),
        nn.Flatten(),
        nn.Dropout(0.1),
        nn.LayerNorm(64),
        nn.Linear(64, 2),
    )
    expected, losses = train(model, "cpu"), train(model, device)
    print(f"on the CPU:   {expected[0]:.4f} -> {expected[-1]:.4f}")
    print(f"on the queue: {losses[0]:.4f} -> {losses[-1]:.4f}")
    rushlight.testing.assert_close(losses, expected, rtol=1e-3, atol=1e-5)
    extending.check_device(device)
    print(rushlight.arange(3.0, device=device))


if __name__ == "__main__":
    main()
