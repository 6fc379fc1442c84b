"""Teach an LSTM to spell, on packed batches of words, and have it invent some more.

This is an ordinary PyTorch program. To run it on rushlight:

    python -m rushlight examples/invent_words.py [TEXT] [--epochs N]

It learns the words of a text file, such as a list of names, or else those of the documentation that comes with Python.
"""

import argparse
import sys
import time
import unicodedata
from pathlib import Path

import torch
from torch import nn
from torch.nn.utils.rnn import pack_sequence
from train_gpt import Problem, python_documentation, read_text

EDGE = " "  # comes before and after every word, and first in the alphabet
LONGEST_WORD = 24
FEWEST_WORDS = 10
BATCH_SIZE = 64


class Speller(nn.Module):
    """Scores every possible next letter of a word."""

    def __init__(self, alphabet_size, width):
        super().__init__()
        self.letters = nn.Embedding(alphabet_size, 32)
        self.lstm = nn.LSTM(32, width)
        self.head = nn.Linear(width, alphabet_size)

    def loss(self, words):
        """The mean cross-entropy for each letter. Packing spends no work on the gaps after the shorter words."""
        pairs = pack_sequence(words, enforce_sorted=False)
        letters, following = pairs.data.unbind(1)
        states, _ = self.lstm(pairs._replace(data=self.letters(letters)))
        return nn.functional.cross_entropy(self.head(states.data), following)

    @torch.no_grad()
    def invent(self, count):
        """Draw `count` rows of letters, each from the start of a word."""
        drawn, state = [torch.zeros(count, dtype=torch.long)], None
        for _ in range(LONGEST_WORD):
            output, state = self.lstm(self.letters(drawn[-1])[None], state)
            drawn.append(torch.multinomial((self.head(output[0]) / 0.8).softmax(1), 1)[:, 0])
        return torch.stack(drawn[1:], 1).tolist()


def words_of(text):
    # Marks count as letters: Hindi and Thai write their vowels with them.
    gaps = {ord(character): " " for character in set(text) if unicodedata.category(character)[0] not in "LM"}
    words = sorted({word for word in text.translate(gaps).lower().split() if 1 < len(word) <= LONGEST_WORD})
    if len(words) < FEWEST_WORDS:
        raise Problem(f"the text needs at least {FEWEST_WORDS} different words, and has {len(words)}")
    return words


def shuffled(items):
    return [items[i] for i in torch.randperm(len(items)).tolist()]


def train(options):
    torch.manual_seed(options.seed)
    words = words_of(read_text(options.text, options.encoding) if options.text else python_documentation())
    alphabet = [EDGE, *sorted(set("".join(words)))]
    numbers = {letter: number for number, letter in enumerate(alphabet)}
    # A word is a row for each letter, holding that letter and the next.
    data = shuffled([torch.tensor([numbers[c] for c in EDGE + word + EDGE]).unfold(0, 2, 1) for word in words])
    cut = min(len(data) // 10, 1000)
    held_out, training = data[:cut], data[cut:]
    print(f"{len(training)} words to train on and {len(held_out)} held out, in {len(alphabet) - 1} letters")

    model = Speller(len(alphabet), options.width)
    optimizer = torch.optim.Adam(model.parameters(), lr=5e-3)
    for epoch in range(1, options.epochs + 1):
        start, training = time.perf_counter(), shuffled(training)
        for first in range(0, len(training), BATCH_SIZE):
            optimizer.zero_grad()
            model.loss(training[first : first + BATCH_SIZE]).backward()
            nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            optimizer.step()
        with torch.no_grad():
            print(f"epoch {epoch}: held-out loss {model.loss(held_out):.4f}, {time.perf_counter() - start:.2f} s")

    spelt = ("".join(alphabet[number] for number in row).partition(EDGE)[0] for row in model.invent(30))
    print("invented:", *sorted(set(spelt) - {"", *words}))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("text", nargs="?", type=Path, help="a text file")
    parser.add_argument("--encoding", help="the file's encoding, if it is not UTF-8 and has no byte order mark")
    parser.add_argument("--epochs", type=int, default=10)
    parser.add_argument("--width", type=int, default=128)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    if min(options.epochs, options.width) < 1:
        parser.error("--epochs and --width must be positive")
    sys.stdout.reconfigure(errors="replace")  # the terminal may lack some of the text's letters
    try:
        train(options)
    except Problem as problem:
        sys.exit(str(problem))


if __name__ == "__main__":
    main()
