"""Train a small character-level GPT on a text file, and print what it writes.

This is an ordinary PyTorch program. To run it on rushlight:

    python -m rushlight examples/train_gpt.py [TEXT] [--steps N] [--resume]

or, with each batch divided among two processes:

    python -m rushlight launch --nproc-per-node 2 examples/train_gpt.py
"""

import argparse
import codecs
import functools
import math
import os
import pickle
import sys
import time
import unicodedata
from pathlib import Path

import torch
from torch import distributed, nn
from torch.nn import functional as F

# UTF-32 comes first, because one of its marks starts with one of UTF-16's.
BYTE_ORDER_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
VALIDATION_SHARE = 0.05
VALIDATION_WINDOWS = 64
WARM_UP_STEPS = 60
# A small model that starts on a rule of dashes, or on a table's padding, would fill its whole sample with that.
LONGEST_RUN = 3
# These options decide what the weights mean, so a checkpoint remembers them.
DEFAULT_SHAPE = {"context": 64, "width": 128, "layers": 3, "heads": 4}


class Problem(Exception):
    """Something that the user can put right; it is reported in one line."""


class Block(nn.Module):
    """Causal self-attention, then a two-layer perceptron, each added to its input."""

    def __init__(self, width, heads):
        super().__init__()
        self.heads = heads
        self.attention_norm = nn.LayerNorm(width)
        self.queries_keys_values = nn.Linear(width, 3 * width)
        self.mix = nn.Linear(width, width)
        self.perceptron = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width)
        )

    def forward(self, x):
        batch, length, width = x.shape
        projected = self.queries_keys_values(self.attention_norm(x))
        q, k, v = (part.view(batch, length, self.heads, -1).transpose(1, 2) for part in projected.split(width, dim=2))
        attended = F.scaled_dot_product_attention(q, k, v, is_causal=True)
        x = x + self.mix(attended.transpose(1, 2).reshape(batch, length, width))
        return x + self.perceptron(x)


class GPT(nn.Module):
    """Scores every possible next character, at each position of its input."""

    def __init__(self, alphabet_size, context, width, layers, heads):
        super().__init__()
        self.context = context
        self.characters = nn.Embedding(alphabet_size, width)
        self.positions = nn.Embedding(context, width)
        self.blocks = nn.Sequential(*(Block(width, heads) for _ in range(layers)))
        self.norm = nn.LayerNorm(width)
        self.head = nn.Linear(width, alphabet_size)
        for embedding in (self.characters, self.positions):
            nn.init.normal_(embedding.weight, std=0.1)

    def forward(self, tokens):
        x = self.characters(tokens) + self.positions.weight[: tokens.shape[1]]
        return self.head(self.norm(self.blocks(x)))

    @torch.no_grad()
    def continue_from(self, tokens, count, temperature):
        """Draw `count` more tokens after a one-dimensional start."""
        for _ in range(count):
            scores = self(tokens[None, -self.context :])[0, -1]
            if len(set(tokens[-LONGEST_RUN:].tolist())) == 1 and len(scores) > 1:
                scores[tokens[-1].item()] = -math.inf
            tokens = torch.cat([tokens, torch.multinomial(F.softmax(scores / temperature, dim=0), 1)])
        return tokens[-count:]


def loss_on(model, windows):
    """The mean cross-entropy of predicting each character of `windows` from those before it."""
    return F.cross_entropy(model(windows[:, :-1]).flatten(0, 1), windows[:, 1:].flatten())


def python_documentation():
    """About 465 KB of English that comes with Python."""
    try:
        from pydoc_data.topics import topics
    except ImportError:
        raise Problem("this Python has no pydoc_data.topics; name a text file to train on") from None
    return "\n".join(topics.values())


def read_text(path, encoding):
    """The text of a file, with one spelling for line ends and for accented letters."""
    try:
        data = path.read_bytes()
    except OSError as error:
        raise Problem(f"cannot read {path}: {error.strerror}") from None
    marked = next((name for mark, name in BYTE_ORDER_MARKS.items() if data.startswith(mark)), "utf-8")
    try:
        text = data.decode(encoding or marked)
    except LookupError:
        raise Problem(f"there is no text encoding called {encoding}") from None
    except UnicodeError as error:
        place = f" (at byte {error.start})" if isinstance(error, UnicodeDecodeError) else ""
        raise Problem(
            f"{path} is not {encoding or marked} text{place}; name its encoding, as in --encoding cp1252 or latin-1"
        ) from None
    if "\0" in text:
        raise Problem(f"{path} holds zero bytes: it is not text, or needs --encoding utf-16-le or utf-16-be")
    text = text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
    if not text.strip():
        raise Problem(f"{path} is empty")
    return unicodedata.normalize("NFC", text)


def encode_and_split(text, alphabet, context):
    """The tokens to train on and those to validate on, each long enough for one window."""
    if unknown := sorted(set(text) - set(alphabet)):
        raise Problem(f"the checkpoint has never seen the characters {''.join(unknown[:20])!r}; leave out --resume")
    if len(text) < 2 * (context + 1):
        raise Problem(f"the text is too short: it has {len(text)} characters, and {2 * (context + 1)} are needed")
    token_of = {character: token for token, character in enumerate(alphabet)}
    tokens = torch.tensor([token_of[character] for character in text])
    held_out = max(context + 1, int(len(text) * VALIDATION_SHARE))
    return tokens[:-held_out], tokens[-held_out:]


def draw_windows(tokens, count, context, generator):
    """Runs of `context + 1` tokens, from random places."""
    starts = torch.randint(len(tokens) - context, (count,), generator=generator)
    return torch.stack([tokens[start : start + context + 1] for start in starts.tolist()])


def learning_rate(step, options):
    """A short warm-up, a long plateau, and a straight descent over the last third."""
    return options.learning_rate * min(1, step / WARM_UP_STEPS, 3 * (options.steps + 1 - step) / options.steps)


def load_checkpoint(path):
    if not path.is_file():
        raise Problem(f"there is no checkpoint at {path} to resume from")
    try:
        saved = torch.load(path, map_location="cpu")
    except (OSError, RuntimeError, EOFError, pickle.UnpicklingError) as error:
        raise Problem(f"cannot resume from {path}: {str(error).partition(chr(10))[0]}") from None
    if not (isinstance(saved, dict) and saved.keys() >= {"alphabet", "shape", "step", "model", "optimizer", "batches"}):
        raise Problem(f"{path} was not saved by this program")
    return saved


def save_checkpoint(path, state):
    """Write beside the last checkpoint and then take its place, so that an interruption leaves one whole."""
    partial = path.with_name(f"{path.name}.{os.getpid()}.partial")
    try:
        torch.save(state, partial)
        partial.replace(path)
    except (OSError, RuntimeError) as error:
        raise Problem(f"cannot save {path}: {error}") from None
    finally:
        partial.unlink(missing_ok=True)


def make_room_for(path):
    """Find out before training, and not after, that a checkpoint cannot be saved."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise Problem(f"cannot make the folder {path.parent}: {error.strerror}") from None
    if path.is_dir() or not os.access(path.parent, os.W_OK):
        raise Problem(f"cannot save a checkpoint as {path}; choose another file with --checkpoint")


def find_device(name):
    try:
        return torch.ones(1, device=name).device
    except (RuntimeError, AssertionError) as error:
        raise Problem(f"cannot use the device {name}: {str(error).partition(chr(10))[0]}") from None


def model_shape(options, saved):
    """The checkpoint's shape if there is one, and otherwise what the options ask for."""
    asked = {name: getattr(options, name) for name in DEFAULT_SHAPE if getattr(options, name) is not None}
    shape = saved["shape"] if saved else DEFAULT_SHAPE | asked
    if shape | asked != shape:
        raise Problem(f"the checkpoint's model has {shape}; leave out either those options or --resume")
    if shape["width"] % shape["heads"]:
        raise Problem(f"--width must be a multiple of --heads, got {shape['width']} and {shape['heads']}")
    return shape


def join_ranks(batch_size):
    """This process's number, and how many share the work."""
    if int(os.environ.get("WORLD_SIZE", 1)) == 1:
        return 0, 1
    distributed.init_process_group("gloo")
    rank, ranks = distributed.get_rank(), distributed.get_world_size()
    if batch_size % ranks:
        raise Problem(f"--batch-size must be a multiple of the number of processes, got {batch_size} and {ranks}")
    return rank, ranks


def mean_over_ranks(values, ranks):
    total = torch.tensor(sum(values) / len(values) / ranks, dtype=torch.float64)
    if ranks > 1:
        distributed.all_reduce(total)
    return total.item()


def train(options):
    rank, ranks = join_ranks(options.batch_size)
    say = functools.partial(print, flush=True) if rank == 0 else lambda text: None
    on_own_gpu = options.device == "cuda" and ranks > 1
    device = find_device(f"cuda:{os.environ['LOCAL_RANK']}" if on_own_gpu else options.device)
    text = read_text(options.text, options.encoding) if options.text else python_documentation()
    saved = load_checkpoint(options.checkpoint) if options.resume else None
    alphabet = saved["alphabet"] if saved else "".join(sorted(set(text)))
    shape = model_shape(options, saved)
    context = shape["context"]
    training, validation = encode_and_split(text, alphabet, context)
    make_room_for(options.checkpoint)

    torch.manual_seed(options.seed)
    model = GPT(len(alphabet), **shape).to(device)
    optimizer = torch.optim.AdamW(model.parameters(), betas=(0.9, 0.99), weight_decay=0.05)
    batches = torch.Generator().manual_seed(options.seed)
    held_out = draw_windows(validation, VALIDATION_WINDOWS, context, batches).to(device)
    size = sum(parameter.numel() for parameter in model.parameters())
    say(f"{len(text):,} characters of {len(alphabet)} kinds, {size:,} parameters, torch {torch.__version__}")
    first = 1
    if saved:
        model.load_state_dict(saved["model"])
        optimizer.load_state_dict(saved["optimizer"])
        batches.set_state(saved["batches"])
        first = saved["step"] + 1
        say(f"resuming after step {saved['step']} of {options.steps}")
    trained = nn.parallel.DistributedDataParallel(model, gradient_as_bucket_view=True) if ranks > 1 else model

    losses, began = [], time.perf_counter()
    for step in range(first, options.steps + 1):
        optimizer.param_groups[0]["lr"] = learning_rate(step, options)
        windows = draw_windows(training, options.batch_size, context, batches)  # the same on every rank
        loss = loss_on(trained, windows.chunk(ranks)[rank].to(device))
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
        if not math.isfinite(losses[-1]):
            raise Problem(f"the loss became {losses[-1]} at step {step}; try a lower --learning-rate")

        is_milestone = step % options.report_every == 0 or step == options.steps
        if is_milestone or step == first:
            speed = len(losses) * options.batch_size * context / (time.perf_counter() - began)
            training_loss = mean_over_ranks(losses, ranks)
            with torch.no_grad():
                validation_loss = loss_on(model, held_out).item()
            if is_milestone and rank == 0:
                state = {
                    "model": model.state_dict(),
                    "optimizer": optimizer.state_dict(),
                    "batches": batches.get_state(),
                }
                save_checkpoint(options.checkpoint, {"alphabet": alphabet, "shape": shape, "step": step, **state})
            say(
                f"step {step:>{len(str(options.steps))}}/{options.steps}  training loss {training_loss:.3f}"
                f"  validation loss {validation_loss:.3f}  {speed:,.0f} tokens/s"
            )
            losses, began = [], time.perf_counter()

    if ranks > 1:
        distributed.destroy_process_group()
    if rank:
        return
    print(f"the checkpoint is {options.checkpoint}; a sample:\n")
    wordiest = max(held_out, key=lambda window: sum(alphabet[token].isalpha() for token in window.tolist()))
    sample = model.continue_from(wordiest, options.sample_length, options.temperature)
    print("".join(alphabet[token] for token in sample.tolist()))


def positive(kind):
    def number(text):
        if not 0 < (value := kind(text)) < math.inf:
            raise argparse.ArgumentTypeError(f"must be above zero, got {text}")
        return value

    return number


def parse_options():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    add = parser.add_argument
    add("text", nargs="?", type=Path, help="the file to learn from (default: Python's own documentation)")
    add("--encoding", help="its encoding (default: UTF-8, or what a byte order mark says)")
    add("--steps", type=positive(int), default=2500, help="the step to train up to (default: %(default)s)")
    add("--seed", type=int, default=0, help="for the weights, the batches and the sample (default: %(default)s)")
    add("--device", default="cpu", help="where to compute (default: %(default)s)")
    add("--checkpoint", type=Path, default=Path("checkpoints/gpt.pt"), help="where to save (default: %(default)s)")
    add("--resume", action="store_true", help="continue from the checkpoint")
    add(
        "--report-every", type=positive(int), default=100, help="steps between reports and saves (default: %(default)s)"
    )
    add("--batch-size", type=positive(int), default=16, help="windows in a step (default: %(default)s)")
    add("--learning-rate", type=positive(float), default=4e-3, help="at its highest (default: %(default)s)")
    add("--sample-length", type=positive(int), default=600, help="in characters (default: %(default)s)")
    add("--temperature", type=positive(float), default=0.6, help="lower gives a tamer sample (default: %(default)s)")
    for name, default in DEFAULT_SHAPE.items():
        add(f"--{name}", type=positive(int), help=f"of the model (default: {default}, or the checkpoint's)")
    return parser.parse_args()


def main():
    options = parse_options()
    sys.stdout.reconfigure(errors="replace")  # the terminal may lack some of the text's characters
    try:
        train(options)
    except Problem as problem:
        sys.exit(f"error: {problem}")
    except KeyboardInterrupt:
        hint = f"--resume continues from {options.checkpoint}" if options.checkpoint.is_file() else "nothing was saved"
        print(f"\ninterrupted; {hint}", file=sys.stderr)
        sys.exit(130)


if __name__ == "__main__":
    main()
