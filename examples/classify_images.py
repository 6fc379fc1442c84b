"""Train a small convolutional network to classify images.

This is an ordinary PyTorch program. To run it on rushlight:

    python -m rushlight examples/classify_images.py [DATA.npz] [--epochs N]

The file holds the arrays `images` and `labels`, or `x_train` and `y_train` as the usual MNIST download does. Images
are (count, height, width), with the colours last if there are any. Without a file, the program uses the 1,797
handwritten digits that install with scikit-learn.
"""

import argparse
import sys
import time
import zipfile
import zlib

import numpy as np
import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset, random_split

ARRAY_NAMES = [("images", "labels"), ("x_train", "y_train")]
HELD_OUT_SHARE = 0.2
FEWEST_IMAGES = 10


class Problem(Exception):
    """Something that the user can put right; it is reported in one line."""


def bundled_digits():
    try:
        from sklearn.datasets import load_digits
    except ImportError:
        raise Problem("name an .npz file of images, or install scikit-learn to use its digits") from None
    digits = load_digits()
    return digits.images, digits.target


def read_arrays(path):
    try:
        with open(path, "rb") as stream, np.lib.npyio.NpzFile(stream) as archive:
            for names in ARRAY_NAMES:
                if set(names) <= set(archive):
                    return [archive[name] for name in names]
            raise Problem(f"{path} must hold 'images' and 'labels', or 'x_train' and 'y_train'; it has {list(archive)}")
    except OSError as error:
        raise Problem(f"cannot read {path}: {error.strerror}") from None
    except (zipfile.BadZipFile, zlib.error, ValueError, EOFError) as error:
        raise Problem(f"{path} is not a sound .npz file of plain arrays: {error}") from None


def as_dataset(images, labels):
    """Standardised images with their channels first, class numbers, and how many classes there are."""
    if images.ndim == 3:
        images = images[..., None]
    if images.ndim != 4 or images.shape[3] not in (1, 2, 3, 4) or min(images.shape[1:3]) < 4:
        raise Problem(f"images must be (count, height, width[, colours]) and at least 4 by 4, got {images.shape}")
    if labels.size != len(images) or len(images) < FEWEST_IMAGES:
        raise Problem(f"expected {FEWEST_IMAGES} or more images, a label each; got {len(images)} and {labels.size}")
    if images.dtype.kind not in "buif" or not np.isfinite(images).all():
        raise Problem("every pixel must be a finite number")
    classes, numbers = np.unique(labels.ravel(), return_inverse=True)
    pixels = torch.from_numpy(np.array(images.transpose(0, 3, 1, 2), dtype=np.float32, order="C"))
    pixels.sub_(pixels.mean()).div_(pixels.std() + 1e-8)
    return TensorDataset(pixels, torch.from_numpy(numbers)), len(classes)


def network(channels, classes):
    def stage(inward, outward):
        convolution = nn.Conv2d(inward, outward, 3, padding=1, bias=False)
        return nn.Sequential(convolution, nn.BatchNorm2d(outward), nn.ReLU(), nn.MaxPool2d(2))

    head = nn.AdaptiveAvgPool2d(2), nn.Flatten(), nn.Dropout(0.1), nn.Linear(64 * 2 * 2, classes)
    return nn.Sequential(stage(channels, 32), stage(32, 64), *head)


def train_epoch(model, batches, optimizer):
    model.train()
    total = 0.0
    for images, labels in batches:
        loss = nn.functional.cross_entropy(model(images), labels)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        total += loss.item() * len(labels)
    return total / len(batches.dataset)


@torch.no_grad()
def accuracy(model, batches):
    model.eval()
    return sum((model(images).argmax(1) == labels).sum().item() for images, labels in batches) / len(batches.dataset)


def train(options):
    torch.manual_seed(options.seed)
    data, classes = as_dataset(*(read_arrays(options.data) if options.data else bundled_digits()))
    training, held_out = random_split(data, [1 - HELD_OUT_SHARE, HELD_OUT_SHARE])
    print(f"{len(training)} images to train on and {len(held_out)} held out, in {classes} classes")

    model = network(data[0][0].shape[0], classes)
    optimizer = torch.optim.AdamW(model.parameters(), lr=2e-3)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, options.epochs)
    for epoch in range(1, options.epochs + 1):
        start = time.perf_counter()
        loss = train_epoch(model, DataLoader(training, batch_size=64, shuffle=True), optimizer)
        schedule.step()
        score = accuracy(model, DataLoader(held_out, batch_size=256))
        print(f"epoch {epoch}: loss {loss:.4f}, held-out accuracy {score:.1%}, {time.perf_counter() - start:.2f} s")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", nargs="?", help="an .npz file of images and labels")
    parser.add_argument("--epochs", type=int, default=8)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    if options.epochs < 1:
        parser.error("--epochs must be positive")
    try:
        train(options)
    except Problem as problem:
        sys.exit(str(problem))


if __name__ == "__main__":
    main()
