from tests.sampling import FLOATS, FULL_FLOATS, Call, Samples, T, mask

NAME = "nn.functional.scaled_dot_product_attention"
HEADS_TOGETHER = (0, 2, 1, 3)


def small(*shape, **options):
    return T(*shape, low=-1, high=1, **options)


def inputs(*batch, queries=5, keys=3, width=2):
    return small(*batch, queries, width), small(*batch, keys, width), small(*batch, keys, width)


SAMPLES = [
    Samples(
        NAME,
        [
            Call(*inputs(1, 2)),
            Call(*inputs(2, 1), is_causal=True),
            Call(*inputs(1, 2, queries=2), is_causal=True, scale=0.3),
            Call(*inputs(1, 2, queries=1), small(1, 3, grad=False)),
            Call(*inputs(1, 2), mask(5, 3)),
            Call(*inputs(1, 1, queries=2), T(values=[[False] * 3, [True, False, True]], dtype="bool")),
            Call(*inputs(2), small(5, 3)),
            Call(*(small(1, 2, 3, 2, order=HEADS_TOGETHER) for _ in range(3))),
            Call(*inputs()),
            Call(*inputs(2, 1, 2, queries=2), mask(2, 1, 1, 1, 3)),
            Call(small(1, 2, 2, 2), small(2, 1, 3, 2), small(3, 4)),
            Call(small(1, 4, 2, 2), small(1, 2, 3, 2), small(1, 2, 3, 2), enable_gqa=True),
            Call(small(4, 2, 2), small(2, 3, 2), small(1, 3, 2), enable_gqa=True),
            Call(*inputs(1, 1, keys=0)),
            Call(*inputs(0, 2)),
        ],
        dtypes=FLOATS,
        raises=[
            Call(T(2), T(3, 2), T(3, 2)),
            Call(T(4, 2), T(3, 3), T(3, 2)),
            Call(T(4, 2), T(3, 2), T(2, 2)),
            Call(T(4, 2), T(3, 2, dtype="float64"), T(3, 2)),
            Call(*inputs(2), T(5, 3, dtype="int64")),
            Call(*inputs(2), mask(3, 2, 5, 3)),
            Call(*inputs(2), dropout_p=1.5),
            Call(T(4, 2, 2), T(2, 3, 2), T(2, 3, 2)),
            Call(T(4, 2, 2), T(3, 3, 2), T(3, 3, 2), enable_gqa=True),
        ],
        covers=["attention", "attention_backward"],
    ),
    Samples(NAME, [Call(*inputs(1, 2), dropout_p=0.4, is_causal=True)], dtypes=FULL_FLOATS, random=True),
]
