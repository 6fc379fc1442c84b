from tests.sampling import COMPLEX, FLOATS, FULL_FLOATS, Call, Samples, T, index

X = T(3, 4)
POSITIVE = T(3, 4, low=0.2)
PROBABILITY = T(3, 4, low=0.05, high=0.95)
SIGNS = T(values=[1, -1, 1], grad=False)


def fixed(*shape):
    return T(*shape, low=0.2, grad=False)


def classes(values):
    return T(values=values, dtype="int64")


def reductions(*args, **kwargs):
    return [Call(*args, **kwargs, reduction=reduction) for reduction in ("mean", "sum", "none")]


def loss(name, calls, dtypes=FLOATS, raises=(), **options):
    unknown = Call(*calls[0].args, reduction="median")
    return Samples(f"nn.functional.{name}", calls, dtypes=dtypes, raises=[unknown, *raises], **options)


REGRESSION = [*reductions(X, X), Call(T(), T()), Call(T(0, 2), T(0, 2)), Call(X, T(4))]
WEIGHTED = reductions(X, X, weight=POSITIVE)
LEGACY = [Call(X, X, size_average=False), Call(X, X, reduce=False), Call(X, X, size_average=True, reduction="sum")]
MISMATCHED = [Call(X, T(3))]

CLASS_NUMBERS = [
    *reductions(X, index(3, below=4)),
    *reductions(X, classes([1, 2, 0]), fixed(4), ignore_index=2),
    *reductions(T(2, 3, 2), classes([[0, -100], [2, 1]])),
    Call(T(2, 19), index(2, below=19)),
    Call(T(4), index(below=4), reduction="none"),
    Call(T(0, 4), index(0, below=4), reduction="sum"),
    Call(T(2, 3), classes([-100, -100])).rough(),
    Call(X, T(3, low=0, dtype="uint8")),
]
BAD_CLASS_NUMBERS = [
    Call(X, classes([0, 1, 4])),
    Call(X, classes([0, -1, 1])),
    Call(X, index(2, below=4)),
    Call(X, index(3, 1, below=4)),
    Call(X, T(3)),
    Call(T(2, 3, 2), index(2, 3, below=3)),
    Call(X, index(3, below=4), fixed(3)),
    Call(T(3, 4, dtype="int64"), index(3, below=4)),
]


def ctc_of_logits(library, logits, *args, **kwargs):
    return library.nn.functional.ctc_loss(logits.log_softmax(-1), *args, **kwargs)


def in_chunks(library, *args, chunking, **kwargs):
    options = library.nn.LinearCrossEntropyOptions(allow_retain_graph=True, **chunking)
    return library.nn.functional.linear_cross_entropy(*args, options=options, **kwargs)


def triplets_by_largest_gap(library, *args, **kwargs):
    def distance(x1, x2):
        return (x1 - x2).abs().amax(-1)

    return library.nn.functional.triplet_margin_with_distance_loss(*args, distance_function=distance, **kwargs)


SAMPLES = [
    loss(
        "mse_loss",
        REGRESSION + WEIGHTED + LEGACY,
        raises=[*MISMATCHED, Call(X, X, weight=T(4))],
        covers=["squared_error", "scaled_error", "reduced_squared_error", "legacy_reduction"],
    ),
    loss("l1_loss", REGRESSION + [call.only(FLOATS) for call in WEIGHTED], FLOATS + COMPLEX, MISMATCHED),
    loss("smooth_l1_loss", [*REGRESSION, Call(X, X, beta=2.5), Call(X, X, beta=0.0)], raises=[Call(X, X, beta=-1.0)]),
    loss(
        "huber_loss",
        [*REGRESSION, *WEIGHTED, Call(X, X, delta=2.5)],
        raises=[Call(X, X, delta=0.0)],
        covers=["huber_error", "huber_slope"],
    ),
    loss(
        "binary_cross_entropy",
        [
            *reductions(PROBABILITY, PROBABILITY),
            Call(PROBABILITY, PROBABILITY, fixed(4)),
            Call(T(values=[0, 1, 0, 1]), T(values=[0, 0, 1, 1], grad=False)).only(["float32"]).rough(),
        ],
        raises=[Call(X, PROBABILITY), Call(PROBABILITY, X), Call(PROBABILITY, T(4, low=0, high=1))],
        covers=["probability_entropy"],
    ),
    loss(
        "binary_cross_entropy_with_logits",
        [
            *reductions(X, PROBABILITY),
            Call(X, PROBABILITY, fixed(3, 1), pos_weight=fixed(4)),
            Call(T(values=[-200, 200, 0]), T(values=[1, 0, 1]), reduction="none"),
        ],
        raises=[*MISMATCHED, Call(X, X, fixed(2, 3, 4)), Call(X, index(3, 4, below=2))],
        covers=["logit_entropy"],
    ),
    loss(
        "kl_div",
        [
            *reductions(X, PROBABILITY),
            Call(X, X, reduction="batchmean", log_target=True),
            Call(T(2), T(values=[0, 1], grad=False), reduction="none"),
        ],
        raises=[Call(X, index(3, 4, below=2))],
    ),
    loss("poisson_nll_loss", [*reductions(X, POSITIVE), Call(POSITIVE, POSITIVE, False, True, eps=0.1)]),
    loss(
        "gaussian_nll_loss",
        [
            *reductions(X, X, POSITIVE),
            Call(X, X, T(3, low=0.5), True),
            Call(X, X, T(3, 1, low=0.5)),
            Call(X, X, 0.5),
            Call(X, X, POSITIVE, eps=1.0).rough(),
        ],
        raises=[Call(X, X, X), Call(X, X, T(4, low=0.5))],
    ),
    loss("nll_loss", CLASS_NUMBERS, raises=BAD_CLASS_NUMBERS, covers=["class_loss", "class_loss_backward"]),
    loss(
        "cross_entropy",
        [
            *CLASS_NUMBERS,
            *reductions(X, classes([1, 2, 0]), fixed(4), ignore_index=2, label_smoothing=0.2),
            Call(T(2, 3, 2), index(2, 2, below=3), label_smoothing=0.1),
            *reductions(T(2, 3, 2), T(2, 3, 2, low=0, high=1), fixed(3), label_smoothing=0.1),
            Call(T(4), T(4, low=0, high=1)),
        ],
        raises=[
            *BAD_CLASS_NUMBERS,
            Call(X, index(3, 4, below=2)),
            Call(X, PROBABILITY, ignore_index=1),
            Call(X, PROBABILITY, label_smoothing=2.0),
        ],
    ),
    loss(
        "linear_cross_entropy",
        [
            Call(X, T(5, 4), index(3, below=5), linear_bias=T(5), weight=fixed(5), ignore_index=1),
            Call(X, T(3, 2, 4), index(3, 2, below=3), reduction="none", label_smoothing=0.1),
        ],
        FULL_FLOATS,
        [Call(X, T(5, 3), index(3, below=5)), Call(X, T(5, 4), index(3, below=5), linear_bias=T(4))],
    ),
    Samples(
        "nn.functional.linear_cross_entropy",
        [
            *reductions(
                T(5, 2),
                T(3, 2),
                classes([0, 1, 2, 2, 0]),
                linear_bias=T(3),
                weight=fixed(3),
                ignore_index=1,
                chunking={},
            ),
            Call(X, T(5, 4), index(3, below=5), chunking={"batch_chunk_size": 2, "chunking_method": None}),
        ],
        dtypes=FULL_FLOATS,
        raises=[Call(X, T(5, 4), index(3, below=5), chunking={"chunking_method": "halves"})],
        covers=["chunked_linear_loss"],
        run=in_chunks,
    ),
    loss("margin_ranking_loss", reductions(T(3), T(3), SIGNS, 0.5), raises=[Call(T(3, 3), T(3, 3), SIGNS)]),
    loss("hinge_embedding_loss", reductions(T(2, 3), SIGNS, 1.5)),
    loss(
        "cosine_embedding_loss",
        [*reductions(X, X, SIGNS, -0.5), Call(T(4), T(4), T(values=1, grad=False))],
        raises=[Call(T(3), T(3), SIGNS)],
    ),
    loss("soft_margin_loss", reductions(T(2, 3), SIGNS), raises=[Call(X, SIGNS)]),
    loss("multilabel_soft_margin_loss", [*reductions(X, PROBABILITY), Call(T(4), T(4, low=0, high=1), fixed(4))]),
    loss(
        "multi_margin_loss",
        [*reductions(X, index(3, below=4)), Call(X, index(3, below=4), 2, 0.5, fixed(4)), Call(T(4), index(below=4))],
        FULL_FLOATS,
        [Call(X, classes([0, 1, 4])), Call(X, index(2, below=4)), Call(X, index(3, below=4), 3)],
    ),
    loss(
        "multilabel_margin_loss",
        [*reductions(X, classes([[3, 0, -1, 1], [-1, 0, 0, 0], [1, 1, 2, 3]])), Call(T(3), classes([2, -1, 0]))],
        FULL_FLOATS,
        [Call(T(2), classes([0, 2])), Call(T(2), classes([0, -2])), Call(X, index(4, below=4))],
    ),
    loss(
        "triplet_margin_loss",
        [*reductions(X, X, X), Call(X, X, X, 2.0, 1.0, 0.1, True)],
        raises=[Call(X, X, T(4)), Call(X, X, X, 0.0)],
    ),
    loss("triplet_margin_with_distance_loss", [Call(X, X, X, margin=2.0, swap=True)], run=triplets_by_largest_gap),
    loss(
        "ctc_loss",
        [
            *reductions(T(5, 2, 3), classes([[1, 1, 2], [2, 1, 0]]), (5, 3), (3, 2)),
            Call(T(4, 3, 3), classes([0, 0, 1]), (4, 2, 3), (2, 0, 1), 2),
            Call(T(4, 3), classes([1, 2]), (4,), (2,), reduction="none"),
            Call(T(2, 2, 3), classes([[1, 1], [1, 2]]), (2, 2), (2, 2), reduction="none", zero_infinity=True),
            Call(T(2, 1, 3, grad=False), classes([[1, 1]]), (2,), (2,)),
        ],
        FULL_FLOATS,
        [
            Call(T(3, 1, 3), classes([[1]]), (4,), (1,)),
            Call(T(3, 1, 3), classes([[1]]), (3,), (2,)),
            Call(T(3, 1, 3), classes([[1]]), (3,), (1,), 3),
        ],
        run=ctc_of_logits,
        derivatives=1,
    ),
]
