from rushlight.declare import Tensor, ops
from tests.sampling import ALL, CHANNELS_LAST, DEVICE, INEXACT, NUMBERS, Call, Named, Samples, T

# Not negative, because processors disagree about a negative float that becomes unsigned.
SMALL = T(2, 3, low=0)
IMAGES = T(2, 3, 2, 2)
IMAGES_LAST = T(2, 3, 2, 2, order=CHANNELS_LAST)
FORMATS = [
    Call(images, memory_format=Named(name))
    for images in (IMAGES, IMAGES_LAST)
    for name in ("contiguous_format", "channels_last")
]


def on_a_clone(method):
    return lambda library, tensor, *args: getattr(tensor.clone(), method)(*args)


def item_both_ways(library, tensor):
    return tensor.item(), ops.only_element(tensor) if isinstance(tensor, Tensor) else tensor.item()


SAMPLES = [
    Samples(
        "clone",
        [*FORMATS, Call(IMAGES_LAST), Call(T(2, 3, order=(1, 0))), Call(T()), Call(T(0, 2))],
        raises=[Call(T(2, 3), memory_format=Named("channels_last"))],
    ),
    Samples(
        "Tensor.contiguous",
        [*FORMATS, Call(T(2, 3)), Call(T(2, 3, order=(1, 0))), Call(T())],
        raises=[Call(T(2, 3), memory_format=Named("channels_last"))],
    ),
    Samples(
        "Tensor.copy_",
        [
            Call(T(2, 3), T(2, 3, order=(1, 0))),
            Call(T(2, 3), T(3)),
            Call(T(2, 3), T(2, 1, dtype="float64", low=0)),
            Call(T(2), T(dtype="int16")),
        ],
        run=on_a_clone("copy_"),
        raises=[Call(T(3), T(2)), Call(T(3), T(2, 3))],
    ),
    Samples(
        "fill",
        [Call(T(2, 3), 1), Call(IMAGES_LAST, 2.5), Call(T(), True), Call(T(0), 1), Call(T(2), -1e-3).only(INEXACT)],
        raises=[Call(T(2), 1j), Call(T(2, dtype="int8"), 300)],
    ),
    Samples(
        "Tensor.fill_",
        [Call(T(2, 3), T()), Call(T(2), T(dtype="int64", low=0))],
        run=on_a_clone("fill_"),
        raises=[Call(T(2), T(1))],
    ),
    Samples("Tensor.zero_", [Call(T(2, 3)), Call(T()), Call(IMAGES_LAST)], run=on_a_clone("zero_")),
    Samples(
        "Tensor.to",
        [
            *(Call(SMALL, Named(name)) for name in ALL),
            *FORMATS,
            Call(IMAGES_LAST, Named("complex128")).only(NUMBERS),
            Call(SMALL, DEVICE),
            Call(SMALL, DEVICE, Named("int32")),
            Call(SMALL, copy=True),
            Call(SMALL, T(dtype="int64")),
        ],
        covers=["to_copy"],
        raises=[Call(SMALL, "nowhere"), Call(SMALL, [])],
    ),
    Samples(
        "Tensor.item",
        [Call(T()), Call(T(1, 1))],
        run=item_both_ways,
        raises=[Call(T(2)), Call(T(0))],
        covers=["only_element"],
        data_dependent=True,
    ),
    Samples("Tensor.type_as", [Call(SMALL, T(2, dtype="int16")), Call(SMALL, T(grad=False))]),
]
