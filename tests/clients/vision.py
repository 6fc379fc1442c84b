"""Uses torchvision and timm as tutorials do, in the folder given, and prints the results as JSON."""

import json
import sys
from pathlib import Path

import numpy
import torch

if "rushlight" not in torch.__version__:
    # A torchvision that was built for another variant of PyTorch cannot load its binary either.
    torch.library.register_fake = lambda *args, **kwargs: lambda function: function

import timm
import torchvision
from PIL import Image
from torchvision import transforms, tv_tensors
from torchvision.transforms import v2

folder, results = Path(sys.argv[1]), {}
torch.manual_seed(0)
for number, pixels in enumerate(numpy.random.default_rng(0).integers(0, 256, (8, 48, 56, 3), dtype="uint8")):
    (folder / f"class{number % 2}").mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(folder / f"class{number % 2}" / f"{number}.png")

augment = [transforms.RandomResizedCrop(40), transforms.ColorJitter(0.3, 0.3), transforms.ToTensor()]
dataset = torchvision.datasets.ImageFolder(folder, transforms.Compose([*augment, transforms.RandomErasing()]))
model = torchvision.models.resnet18(num_classes=2)
optimizer = torch.optim.SGD(model.parameters(), 1e-4)
for step, (images, labels) in enumerate(torch.utils.data.DataLoader(dataset, 4, shuffle=True)):
    loss = torch.nn.functional.cross_entropy(model(images), labels)
    loss.backward()
    optimizer.step()
    results[f"loss {step}"] = [loss.item()]

boxes = tv_tensors.BoundingBoxes([[2.0, 3.0, 20.0, 30.0]], format="XYXY", canvas_size=(40, 40))
warp = v2.Compose([v2.RandomPerspective(p=1), v2.RandomHorizontalFlip(1), v2.Resize(24), v2.GaussianBlur(3)])
image, boxes = warp(tv_tensors.Image(images[0]), boxes)
assert type(image) is tv_tensors.Image and boxes.canvas_size == (24, 24)
results["warped"] = [*image.mean((1, 2)).tolist(), *boxes[0].tolist()]
results["mixed"] = v2.CutMix(num_classes=2)(*v2.MixUp(num_classes=2)(images, labels))[1].flatten().tolist()
results["timm"] = timm.create_model("test_vit", img_size=32, num_classes=3)(images[:1, :, :32, :32])[0].tolist()
print(json.dumps(results))
