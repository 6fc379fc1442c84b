"""What `operators.py` times: a statement for each everyday operator, over the operands that `OPERANDS` makes."""

# n and m are the rows and columns of a matrix, and b, c and s the batch, channels and side of images.
SMALL = {"n": 4, "m": 8, "b": 2, "c": 4, "s": 6}
LARGE = {"n": 600, "m": 800, "b": 8, "c": 32, "s": 44}

OPERANDS = {
    **dict.fromkeys(["x", "y", "z"], "torch.randn(n, m)"),
    **dict.fromkeys(["p", "q"], "torch.rand(n, m) * 0.9 + 0.05"),
    **dict.fromkeys(["row", "bias"], "torch.randn(m)"),
    **dict.fromkeys(["i", "j"], "torch.randint(1, 100, (n, m))"),
    **dict.fromkeys(["mask", "flags"], "torch.rand(n, m) < 0.5"),
    "distinct": "torch.randperm(n * m).view(n, m) * (4 / n / m) - 2",  # libraries may order ties differently
    "into": "torch.zeros(n, m)",
    "column": "torch.randn(n)",
    "square": "torch.randn(m, m)",
    "edges": "torch.linspace(-2, 2, m)",
    "rows": "torch.randperm(n)",
    "labels": "torch.randint(m, (n,))",
    "columns": "torch.randint(m, (n, m))",
    "tokens": "torch.randint(m, (n,))",
    "bags": "torch.randint(m, (n, 8))",
    "heads": "torch.randn(b, 2, 2 * s, c)",
    "words": "torch.randn(2 * s, b, c)",
    "projections": "torch.randn(3 * c, c)",
    "signal": "torch.randn(b, c, s * s)",
    "image": "torch.randn(b, c, s, s)",
    "pixels": "torch.randn(b, c, s, s).contiguous(memory_format=torch.channels_last)",
    "taps": "torch.randn(c, c, 3)",
    "filters": "torch.randn(c, c, 3, 3)",
    **dict.fromkeys(["scale", "shift"], "torch.randn(c)"),
    **dict.fromkeys(["means", "variances"], "torch.ones(c)"),
}
CONSTANT = {"into", "edges", "means", "variances", "q"}  # never given a gradient


def _each(template, words):
    return [template.format(word) for word in words.split()]


def _listed(text):
    return [statement.strip() for line in text.strip().splitlines() for statement in line.split(";")]


_SPATIAL = """
    F.max_pool2d({0}, 2); F.max_pool2d({0}, 3, 2, 1); F.avg_pool2d({0}, 2); F.avg_pool2d({0}, 3, 1, 1)
    F.adaptive_avg_pool2d({0}, 1); F.adaptive_avg_pool2d({0}, 5); F.pixel_shuffle({0}, 2); F.unfold({0}, 3)
    F.batch_norm({0}, means, variances, scale, shift, True); F.batch_norm({0}, means, variances, scale, shift)
    F.group_norm({0}, c // 4, scale, shift); F.instance_norm({0}, weight=scale, bias=shift)
    F.pad({0}, (1, 1, 1, 1)); F.pad({0}, (2, 2, 2, 2), 'reflect'); F.pad({0}, (2, 2, 2, 2), 'replicate')
    F.interpolate({0}, scale_factor=2); F.interpolate({0}, scale_factor=2, mode='bilinear')
    F.interpolate({0}, s // 2, mode='bilinear', antialias=True)
"""
_ATTENTION = (
    "F.multi_head_attention_forward(words, words, words, c, 2, projections, None, None, None, False, 0.0,"
    " projections[:c], shift)"
)
_ANY_DTYPE = "{0} + {1}; {0} * 3; {0} < {1}; {0}.clamp(2, 9); {0}.sum(); {0}.amax(1); {0}.float(); {0}.cumsum(1)"
_INTEGER = "{0} & {1}; {0} // {1}; {0} % 7; {0} / 255"
_FLOAT = "{0}.exp(); {0}.sin(); {0}.cos(); {0}.erf(); {0}.tanh(); F.gelu({0}); {0} / {1}; {0}.softmax(1); {0}.mean(0)"


def _for_dtype(dtype, sources, statements):
    names = [f"{source}_{dtype}" for source in sources]
    OPERANDS.update({name: f"({OPERANDS[name[0]]}).to(torch.{dtype})" for name in names})
    return _listed(statements.format(*names))


GROUPS = {
    "creation": _each("torch.{}(n, m)", "empty zeros ones eye randn rand")
    + _each("torch.{}_like(into)", "empty zeros ones randn rand")
    + _each("x.new_{}((n, m))", "empty zeros ones")
    + _listed("""
        torch.arange(n * m); torch.linspace(0, 1, n * m); torch.full((n, m), 2.0); torch.full_like(into, 2)
        x.new_full((n, m), 2); into.fill_(1); into.zero_(); x.clone(); torch.randint(10, (n, m))
        torch.normal(into, q); into.normal_(); into.uniform_(); torch.bernoulli(q); into.bernoulli_(0.3)
        torch.multinomial(q, 1); torch.multinomial(q, 4, True); torch.randperm(n * m)
    """),
    "conversion": _each("x.{}()", "bool int long double half bfloat16")
    + _listed("x.to(torch.float64); x[0, 0].item(); x.t().contiguous(); mask.float(); pixels.contiguous()"),
    "shapes": _each("x.{}", "T mT t() flatten() squeeze() diagonal() unbind() tril() triu() chunk(2) split(2) flip(0)")
    + _each("x.{}", "flip(1) view(-1) view_as(y) reshape(-1) reshape_as(y) unsqueeze(0) expand_as(y) squeeze((0,1))")
    + _each("torch.{}((x, y))", "cat stack hstack vstack")
    + _listed("""
        x.unflatten(1, (2, -1)); x.transpose(0, 1); x.permute(1, 0); x.movedim(0, 1); row.expand(n, m)
        row.broadcast_to(n, m); torch.broadcast_tensors(x, row); x.narrow(1, 1, 2); x.select(0, 1); x.unfold(1, 4, 2)
        x.as_strided((n, 2), (m, 2)); x.split([1, n - 1]); x.split_with_sizes([1, n - 1]); torch.cat((x, y), 1)
        torch.stack((x, y), 2); x.repeat(2, 1); x.tile(2); x.repeat_interleave(2, 0); x.repeat_interleave(2, 1)
        x.roll(1, 0); x.roll(3, 1); row.diag(); row.diag_embed(); torch.meshgrid(column, row, indexing='ij')
    """),
    "indexing": _listed("""
        x[1:, ::2]; x[rows]; x[:, labels[:8]]; x[rows, labels]; x[mask]; x.index_put((rows,), y)
        x.index_put((rows,), y, True); x.index_select(0, rows); x.index_select(1, columns[0]); x.index_add(0, rows, y)
        x.index_copy(0, rows, y); x.index_fill(0, rows, 1); x.gather(1, columns); x.take_along_dim(columns, 1)
        x.scatter(1, columns, y); x.scatter_add(1, columns, y); x.masked_fill(mask, 0); x.masked_select(mask)
        x.masked_scatter(mask, y); torch.where(mask, x, y); mask.nonzero()
    """)
    + _each("x.scatter_reduce(1, columns, y, '{}')", "sum mean amax"),
    "pointwise": _each("x {} y", "+ - * / % == != < <= > >=")
    + _each("2 {} x", "+ - * / **")
    + _each("x.{}()", "abs neg sign reciprocal square exp exp2 expm1 sin cos tan atan sinh cosh tanh sigmoid erf")
    + _each("x.{}()", "floor ceil round trunc nan_to_num isnan isinf isfinite")
    + _each("p.{}()", "sqrt rsqrt log log2 log10 log1p asin acos")
    + _each("x.{}(y)", "true_divide fmod logaddexp atan2 maximum minimum max min equal allclose isclose")
    + _each("mask.logical_{}(flags)", "and or xor")
    + _each("i {} j", "& | ^")
    + _listed("""
        x * 2; q // 0.03; x + row; x * column[:, None]; x.div(y, rounding_mode='trunc'); p ** y
        x.addcmul(y, z); x.addcdiv(y, p); x.lerp(y, 0.3); x.clamp(-1, 1); x.clamp_min(0); x.clamp_max(0)
        torch.isin(i, labels[:20]); mask.logical_not(); ~i; mask & flags; x ** 2; x ** 3; p ** 0.3
    """),
    "reductions": [
        f"x.{name}({dim})"
        for name in ["sum", "mean", "prod", "var", "std", "amax", "amin", "argmax", "argmin", "max", "min"]
        for dim in ("", 0, 1)
    ]
    + _each("mask.{}", "all() any() all(1) any(0) sum() count_nonzero()")
    + _each("x.{}(0)", "logsumexp cumsum softmax log_softmax")
    + _each("x.{}(1)", "logsumexp cumsum softmax log_softmax count_nonzero")
    + _listed("""
        torch.var_mean(x, 1); x.norm(); x.norm(1, 1); torch.linalg.norm(x); torch.linalg.vector_norm(x, dim=1)
        (1 + x / 99).cumprod(0); (1 + x / 99).cumprod(1); x.diff(); x.softmax(1, torch.float64)
    """),
    "sorting": _listed("""
        distinct.sort(); distinct.argsort(0); distinct.flatten().sort(); x.topk(3); x.median(); x.median(1)
        i.unique(); q.unique()
        i.unique(return_inverse=True, return_counts=True); i.flatten().bincount(); torch.searchsorted(edges, q)
        torch.bucketize(q, edges)
    """),
    "products": _listed("""
        x @ square; x.mm(square); heads[:, 0].bmm(heads[:, 1].mT); x.mv(row); x.flatten().dot(y.flatten())
        column.outer(row); y.addmm(x, square); heads[:, 0, :, :1].baddbmm(heads[:, 0], heads[:, 1].mT)
        torch.einsum('bhqd,bhkd->bhqk', heads, heads); torch.tensordot(x, square, 1); torch.cdist(x, square[:40])
        F.linear(x, square, bias); F.scaled_dot_product_attention(heads, heads, heads, is_causal=True)
    """)
    + _listed(_ATTENTION)
    + _each("F.{}1d(signal, taps, shift)", "conv conv_transpose")
    + _each("F.{}2d(image, filters, shift)", "conv conv_transpose"),
    "activations": _each("F.{}(x)", "relu relu6 leaky_relu elu gelu silu mish glu softplus logsigmoid")
    + _each("F.{}(x)", "hardtanh hardsigmoid hardswish dropout normalize"),
    "layers": _listed("""
        F.embedding(tokens, square); F.embedding_bag(bags, square); F.one_hot(labels, m); F.cosine_similarity(x, y)
        F.layer_norm(x, (m,), row, bias); F.rms_norm(x, (m,), row); F.max_pool1d(signal, 2); F.avg_pool1d(signal, 2)
        F.adaptive_avg_pool1d(signal, 5)
    """)
    + _listed(_SPATIAL.format("image")),
    "channels_last": _listed(_SPATIAL.format("pixels")),
    "losses": _each("F.{}_loss(x, q)", "mse l1 smooth_l1 huber")
    + _listed("""
        F.cross_entropy(x, labels); F.nll_loss(x, labels); F.kl_div(x, q, reduction='batchmean')
        F.binary_cross_entropy(p, q); F.binary_cross_entropy_with_logits(x, q)
    """),
    **{name: _for_dtype(name, "ij", f"{_ANY_DTYPE}; {_INTEGER}") for name in ("uint8", "int32", "int64")},
    **{name: _for_dtype(name, "xy", f"{_ANY_DTYPE}; {_FLOAT}") for name in ("float16", "bfloat16", "float64")},
    "complex64": _for_dtype("complex64", "xy", "{0} + {1}; {0} * {1}; {0} / {1}; {0}.abs(); {0}.exp(); {0}.sum()"),
}
