from tests.sampling import FLOATS, FULL_FLOATS, Call, Samples, T, index

TABLE = T(5, 3)


def positions(*values):
    return T(values=list(values), dtype="int64")


def with_table(name):
    """Run the function on a copy of the table, and return that too."""

    def run(library, input, weight, *args, **kwargs):
        weight = weight.clone()
        return getattr(library.nn.functional, name)(input, weight, *args, **kwargs), weight

    return run


SAMPLES = [
    Samples(
        "nn.functional.embedding",
        [
            Call(index(2, 4, below=5), TABLE),
            Call(index(below=5), TABLE),
            Call(index(0, 2, below=5), TABLE),
            Call(index(3, below=5), T(5, 0)),
            Call(index(3, below=5), T(5, 3, grad=False), sparse=True),
            Call(T(4, low=0, high=5, dtype="int32"), TABLE),
            Call(positions(4, 1, 4), TABLE, padding_idx=-1).rough(),
            Call(positions(2, 1, 2, 2), TABLE, scale_grad_by_freq=True).rough(),
            Call(positions(2, 0, 2), TABLE, max_norm=1.5, norm_type=1.0).rough(),
        ],
        dtypes=FLOATS,
        raises=[
            Call(positions(5), TABLE),
            Call(positions(-1), TABLE),
            Call(positions(5), TABLE, max_norm=1.0),
            Call(T(2), TABLE),
            Call(positions(0), T(5)),
            Call(positions(0), TABLE, 5),
        ],
        covers=["look_up_rows", "add_rows"],
        run=with_table("embedding"),
    ),
    Samples(
        "embedding", [Call(TABLE, index(2, 4, below=5)), Call(TABLE, positions(1, 2), 1).rough()], dtypes=FULL_FLOATS
    ),
    Samples(
        "nn.functional.embedding_bag",
        [
            *(Call(index(2, 4, below=5), TABLE, mode=mode) for mode in ("sum", "mean", "max")),
            *(
                Call(positions(0, 1, 2, 1, 4), TABLE, positions(0, 1, 2, 2, 5), mode=mode, padding_idx=1)
                for mode in ("sum", "mean", "max")
            ),
            Call(index(4, below=5), TABLE, positions(0, 3, 4), include_last_offset=True),
            Call(index(4, below=5), TABLE, positions(0, 3), mode="sum", per_sample_weights=T(4)),
            Call(index(2, 2, below=5), TABLE, max_norm=1.0).rough(),
        ],
        dtypes=FLOATS,
        raises=[
            Call(positions(0, 1), TABLE),
            Call(positions(0, 5), TABLE, positions(0)),
            Call(positions(0, 1), TABLE, positions(1)),
            Call(positions(0, 1), TABLE, positions(0, 3)),
            Call(index(2, 2, below=5), TABLE, positions(0)),
            Call(index(2, 2, below=5), TABLE, mode="min"),
            Call(index(2, 2, below=5), TABLE, per_sample_weights=T(2, 2)),
        ],
        covers=["bag_sums"],
        run=with_table("embedding_bag"),
    ),
    Samples(
        "nn.functional.one_hot",
        [Call(index(2, 3, below=4)), Call(index(below=4), 6), Call(index(0, below=4), 3)],
        dtypes=("int64",),
        data_dependent=True,
        raises=[Call(positions(-1)), Call(positions(3), 3), Call(index(0, below=1)), Call(T(2, low=0, dtype="int32"))],
    ),
]
