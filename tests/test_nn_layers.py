"""Every layer against PyTorch's: from one seed, the same repr, settings, weights, results and gradients."""

import copy
import pickle
import re

import pytest

import rushlight
from tests.nn_support import agree, both_refuse, evaluate, run_seeded, state
from tests.sampling import T
from tests.support import assert_same, forced_threads, gradients, matches_pytorch, pytorch, tensors_in

SIGNS = "tensor([1.0, -1.0, 1.0])"
CLASSES = "x(3, 4), tensor([0, 3, 1])"
CAUSAL = "Transformer.generate_square_subsequent_mask(3)"
PADDING = "tensor([[False, False, True], [False, False, False]])"
PACKED = "utils.rnn.pack_padded_sequence(x(4, 3, 2), [2, 4, 1], enforce_sorted=False)"

# The layer, and the arguments to call it with.
CASES = [
    *((f"{name}()", "x(3, 4)") for name in ("ReLU", "ReLU6", "SiLU", "Mish", "SELU", "Sigmoid", "Tanh", "LogSigmoid")),
    *((f"{name}()", "x(3, 4)") for name in ("Softsign", "Tanhshrink", "Hardsigmoid", "Hardswish", "GELU", "Identity")),
    *((f"{name}(0.7)", "x(3, 4)") for name in ("ELU", "CELU", "LeakyReLU", "Hardshrink", "Softshrink", "Softplus")),
    *((f"{name}(0)", "x(4, 3)") for name in ("Softmax", "Softmin", "LogSoftmax", "GLU")),
    *((f"{name}(inplace=True)", "x(3, 4) * 2") for name in ("ReLU", "ReLU6", "ELU", "SiLU", "Hardswish", "Dropout")),
    ("GELU('tanh')", "x(5)"),
    ("RReLU(0.1, 0.4)", "x(5)"),
    ("PReLU(4, 0.1)", "x(3, 4)"),
    ("Threshold(0.2, 7)", "x(5)"),
    ("Hardtanh(-0.5, 0.8)", "x(5)"),
    ("Softmax2d()", "x(2, 3, 2, 2)"),
    ("Linear(4, 3)", "x(2, 5, 4)"),
    ("Linear(0, 3)", "x(2, 0)"),
    ("Linear(4, 3, bias=False, dtype=lib.float64)", "x(4).double()"),
    ("LazyLinear(3)", "x(2, 4)"),
    ("Bilinear(2, 3, 4)", "x(5, 2), x(5, 3)"),
    ("Embedding(5, 3, padding_idx=-1, max_norm=1.0)", "tensor([[4, 1], [1, 2]])"),
    ("Embedding.from_pretrained(x(5, 3).detach(), freeze=False, padding_idx=1)", "tensor([4, 1])"),
    ("EmbeddingBag(5, 3, mode='sum', padding_idx=1)", "tensor([4, 1, 0, 2]), tensor([0, 3]), x(4)"),
    ("EmbeddingBag.from_pretrained(x(5, 3).detach(), mode='max')", "tensor([[4, 1], [0, 2]])"),
    ("Conv1d(2, 4, 4, padding='same', dilation=3, padding_mode='replicate')", "x(2, 2, 7)"),
    ("Conv2d(4, 6, (2, 3), 2, (1, 2), groups=2, bias=False, padding_mode='circular')", "x(4, 5, 6)"),
    ("Conv2d(2, 3, 2, padding='valid')", "x(1, 2, 4, 4)"),
    ("ConvTranspose2d(4, 2, 3, 2, 1, 1, groups=2, dilation=2)", "x(1, 4, 3, 3)"),
    ("ConvTranspose2d(2, 2, 3, 3)", "x(1, 2, 3, 3), (1, 2, 10, 11)"),
    ("LayerNorm((3, 4), bias=False)", "x(2, 3, 4)"),
    ("LayerNorm(4, elementwise_affine=False)", "x(2, 4)"),
    ("RMSNorm(4)", "x(2, 4)"),
    ("GroupNorm(2, 4)", "x(2, 4, 3)"),
    ("LocalResponseNorm(2, 0.5)", "x(2, 4, 3)"),
    ("BatchNorm1d(3, momentum=None, bias=False)", "x(5, 3)"),
    ("BatchNorm1d(3, affine=False, track_running_stats=False)", "x(5, 3)"),
    ("SyncBatchNorm.convert_sync_batchnorm(Sequential(BatchNorm1d(3, 0.1)))", "x(5, 3)"),
    ("InstanceNorm1d(3, affine=True, track_running_stats=True)", "x(3, 5)"),
    ("Dropout(0.3)", "x(4, 5)"),
    ("AlphaDropout(0.3)", "x(4, 5)"),
    ("FeatureAlphaDropout(0.3)", "x(4, 5, 2)"),
    ("MaxPool2d(3, 2, 1, return_indices=True, ceil_mode=True)", "x(2, 6, 6)"),
    ("AvgPool2d(3, 2, 1, divisor_override=2)", "x(2, 6, 6)"),
    ("MaxUnpool1d(2)", "x(1, 1, 2), tensor([[[1, 2]]])"),
    ("MaxUnpool2d(2)", "x(1, 1, 1, 2), tensor([[[[1, 6]]]]), (2, 5)"),
    ("MaxUnpool3d(2)", "x(1, 1, 1, 1, 1), tensor([[[[[5]]]]])"),
    ("FractionalMaxPool2d(2, 3, _random_samples=lib.rand(1, 2, 2))", "x(1, 2, 7, 7)"),
    ("FractionalMaxPool3d(2, output_ratio=0.5)", "x(1, 2, 6, 6, 6)"),
    ("Flatten()", "x(2, 3, 4)"),
    ("Unflatten(1, (2, 2))", "x(3, 4)"),
    ("Unfold(2, padding=1, stride=2)", "x(1, 2, 4, 4)"),
    ("Fold(3, 2)", "x(1, 8, 4)"),
    ("PixelShuffle(2)", "x(1, 4, 2, 2)"),
    ("PixelUnshuffle(2)", "x(1, 1, 4, 4)"),
    ("ChannelShuffle(2)", "x(1, 4, 2, 2)"),
    ("Upsample(scale_factor=(2, 1.5), mode='bilinear')", "x(1, 2, 2, 4)"),
    ("UpsamplingNearest2d(5)", "x(1, 2, 2, 4)"),
    ("UpsamplingBilinear2d(scale_factor=2)", "x(1, 2, 2, 4)"),
    ("PairwiseDistance(1.5, keepdim=True)", "x(3, 4), x(3, 4)"),
    ("CosineSimilarity(0)", "x(3, 4), x(3, 4)"),
    *((f"{name}(reduction='sum')", "x(3, 4), x(3, 4)") for name in ("L1Loss", "MSELoss")),
    ("MSELoss(reduce=False)", "x(3), x(3)"),
    ("L1Loss(size_average=False)", "x(3), x(3)"),
    ("SmoothL1Loss(beta=0.5)", "x(6), x(6)"),
    ("HuberLoss(delta=0.5)", "x(6), x(6)"),
    *((f"{name}(lib.rand(4), ignore_index=1)", CLASSES) for name in ("NLLLoss", "NLLLoss2d", "CrossEntropyLoss")),
    ("CrossEntropyLoss(label_smoothing=0.2, reduction='none')", CLASSES),
    ("LinearCrossEntropyLoss(4, 5, bias=True, label_smoothing=0.1)", CLASSES),
    ("LinearCrossEntropyLoss(4, 5, options=LinearCrossEntropyOptions(batch_chunk_size=2))", CLASSES),
    ("MultiMarginLoss(2, 0.5, lib.rand(4))", CLASSES),
    ("BCELoss(lib.rand(3))", "x(3).sigmoid(), lib.rand(3)"),
    ("BCEWithLogitsLoss(lib.rand(3), pos_weight=lib.rand(3))", "x(3), lib.rand(3)"),
    ("KLDivLoss(reduction='batchmean', log_target=True)", "x(3, 4), x(3, 4)"),
    ("PoissonNLLLoss(False, True, eps=0.1)", "x(5).abs(), 3 * lib.rand(5)"),
    ("GaussianNLLLoss(full=True, eps=0.5)", "x(5), x(5), lib.rand(5)"),
    ("CTCLoss(blank=3)", "x(5, 2, 4).log_softmax(2), tensor([[1, 2], [0, 0]]), (5, 4), (2, 2)"),
    ("SoftMarginLoss()", f"x(3), {SIGNS}"),
    ("HingeEmbeddingLoss(2.0)", f"x(3), {SIGNS}"),
    ("MarginRankingLoss(0.5)", f"x(3), x(3), {SIGNS}"),
    ("CosineEmbeddingLoss(-0.5)", f"x(3, 4), x(3, 4), {SIGNS}"),
    ("MultiLabelMarginLoss()", "x(1, 4), tensor([[3, 0, -1, 1]])"),
    ("MultiLabelSoftMarginLoss(lib.rand(4))", "x(3, 4), lib.rand(3, 4)"),
    ("TripletMarginLoss(2.0, 1.5, swap=True)", "x(3, 4), x(3, 4), x(3, 4)"),
    ("TripletMarginWithDistanceLoss(distance_function=CosineSimilarity())", "x(3, 4), x(3, 4), x(3, 4)"),
    ("AdaptiveLogSoftmaxWithLoss(8, 9, [2, 5], 2.0, True)", "x(4, 8), tensor([1, 8, 3, 5])"),
    ("RNNCell(2, 3, False, 'relu')", "x(4, 2)"),
    ("GRUCell(2, 3)", "x(2), x(3)"),
    ("LSTMCell(2, 3)", "x(4, 2), (x(4, 3), x(4, 3))"),
    ("RNN(2, 3, 2, 'relu', bias=False)", "x(4, 2), x(2, 3)"),
    ("RNN(2, 3, bidirectional=True)", PACKED),
    ("GRU(2, 3, 2, batch_first=True, dropout=0.4)", "x(3, 4, 2)"),
    ("GRU(2, 3, bidirectional=True)", f"{PACKED}, x(2, 3, 3)"),
    ("LSTM(2, 3)", "x(4, 3, 2)"),
    ("LSTM(2, 3, 2, bidirectional=True)", PACKED),
    ("LSTM(2, 4, 2, bidirectional=True, proj_size=3)", f"{PACKED}, (x(4, 3, 3), x(4, 3, 4))"),
    ("MultiheadAttention(4, 2, dropout=0.3)", f"*[x(3, 2, 4)] * 3, {PADDING}, True, {CAUSAL}.bool(), False"),
    ("MultiheadAttention(4, 2, add_bias_kv=True, add_zero_attn=True)", f"x(5, 2, 4), *[x(3, 2, 4)] * 2, {PADDING}"),
    ("MultiheadAttention(4, 2, bias=False, kdim=3, vdim=5)", "x(2, 4), x(3, 3), x(3, 5), None, False, x(2, 2, 3)"),
    ("MultiheadAttention(4, 2, batch_first=True)", f"*[x(2, 3, 4)] * 3, None, False, {CAUSAL}, True, True"),
    (
        "TransformerEncoderLayer(4, 2, 6, 0.2, 'gelu', batch_first=True, norm_first=True)",
        f"x(2, 3, 4), None, {PADDING}",
    ),
    ("TransformerDecoderLayer(4, 2, 6, 0.0, bias=False)", f"x(3, 2, 4), x(5, 2, 4), {CAUSAL}"),
    ("TransformerEncoder(TransformerEncoderLayer(4, 2, 6), 2, LayerNorm(4))", f"x(3, 2, 4), {CAUSAL}"),
    ("TransformerDecoder(TransformerDecoderLayer(4, 2, 6), 2)", "x(3, 4), x(5, 4), x(3, 3)"),
    ("Transformer(4, 2, 1, 2, 6, 0.0)", f"x(5, 2, 4), x(3, 2, 4), None, {CAUSAL}"),
    ("Sequential(Linear(4, 3), Sequential(Tanh(), Linear(3, 2)))", "x(2, 4)"),
    ("DataParallel(Linear(4, 3))", "x(2, 4)"),
]
FAMILIES = {
    "Conv": "2, 3, 2, 2, 1",
    "ConvTranspose": "2, 3, 2, 2",
    "LazyConv": "4, 2, groups=2",
    "LazyConvTranspose": "4, 2, groups=2",
    "ConstantPad": "1, 0.5",
    "LPPool": "2, 2",
    **dict.fromkeys(["LazyBatchNorm", "LazyInstanceNorm", "Dropout"], ""),
    **dict.fromkeys(["BatchNorm", "InstanceNorm", "MaxPool", "AvgPool", "AdaptiveMaxPool", "AdaptiveAvgPool"], "2"),
    **dict.fromkeys(["ZeroPad", "ReflectionPad", "ReplicationPad", "CircularPad"], "2"),
}
CASES += [(f"{name}{n}d({args})", f"x(3, 2{', 4' * n})") for name, args in FAMILIES.items() for n in (1, 2, 3)]

# Attributes with which PyTorch chooses among its own kernels.
UNSHARED = {"activation_relu_or_gelu", "use_nested_tensor"}


def settings(module):
    plain = int | float | str | tuple | list
    items = vars(module).items()
    return {
        name: value for name, value in items if isinstance(value, plain) and name[0] != "_" and name not in UNSHARED
    }


@pytest.mark.parametrize(("source", "arguments"), CASES)
def test_layer(source, arguments):
    names = list(settings(run_seeded(pytorch(), evaluate, source)))

    def program(lib):
        layer = evaluate(lib, source)
        seen = [repr(layer), [getattr(layer, name) for name in names]]
        for training in (True, False):
            inputs = evaluate(lib, f"[{arguments}]")
            result = layer.train(training)(*inputs)
            seen += [result, gradients(lib, result, [inputs, list(layer.parameters())]), state(layer)]
        return seen, repr(layer), type(layer).__module__.partition(".")[2]

    agree(program, factor=5)


@pytest.mark.parametrize(("source", "arguments"), CASES[::3])
def test_copies_compute_the_same(source, arguments):
    def result(copier):
        def program(lib):
            return copier(evaluate(lib, source))(*evaluate(lib, f"[{arguments}]"))

        return tensors_in(run_seeded(rushlight, program))

    expected = result(lambda layer: layer)
    assert_same(result(copy.deepcopy), expected, tolerance=0)
    assert_same(result(lambda layer: pickle.loads(pickle.dumps(layer))), expected, tolerance=0)


def test_every_layer_has_a_case():
    abstract = {"Module", "ModuleDict", "ModuleList", "ParameterDict", "ParameterList", "RNNBase", "RNNCellBase"}
    tested = {name for source, _ in CASES for name in re.findall(r"\w+", source)}
    assert set(rushlight.nn.modules.__all__) - abstract - tested == {"CrossMapLRN2d"}


def test_cross_map_lrn_is_local_response_norm():
    # PyTorch's own layer of that name keeps one channel too many in its window.
    matches_pytorch(
        lambda lib, x: (lib.nn.CrossMapLRN2d if lib is rushlight else lib.nn.LocalResponseNorm)(3, 0.5)(x),
        T(2, 4, 3, 2),
    )


def test_adaptive_softmax_scores_every_class():
    def program(lib):
        layer, x = lib.nn.AdaptiveLogSoftmaxWithLoss(8, 9, [2, 5], 2.0), 4 * lib.rand(12, 8) - 2
        return layer.log_prob(x), layer.predict(x)

    agree(program)


@pytest.mark.parametrize("kind", ["RNN", "GRU", "LSTM"])
def test_second_derivatives_of_recurrent_layers(kind):
    def program(lib):
        layer = getattr(lib.nn, kind)(2, 3, bidirectional=True, dtype=lib.float64)
        x = lib.rand(3, 2, 2, dtype=lib.float64, requires_grad=True)
        (slope,) = lib.autograd.grad(layer(x)[0].square().sum(), x, create_graph=True)
        return lib.autograd.grad(slope.square().sum(), [x, *layer.parameters()])

    agree(program)


def test_attention_with_static_keys_and_values():
    source = """functional.multi_head_attention_forward(
        x(3, 2, 4), x(6, 2, 4), x(6, 2, 4), 4, 2, x(12, 4), x(12), None, None, True, 0.0, x(4, 4), None,
        attn_mask=x(4, 3, 6), static_k=x(4, 6, 2), static_v=x(4, 6, 2))"""
    agree(evaluate, source)


@pytest.mark.parametrize(
    "source",
    [
        "Dropout(1.5)",
        "Hardtanh(1, 0)",
        "Softmax2d()(x(2, 2))",
        "Embedding(3, 2, padding_idx=3)",
        "Embedding.from_pretrained(x(3))",
        "Conv2d(3, 4, 1, groups=2)",
        "Conv2d(2, 2, 1, groups=0)",
        "Conv2d(2, 2, 1, padding='full')",
        "Conv2d(2, 2, 1, 2, padding='same')",
        "Conv2d(2, 2, 1, padding_mode='mirror')",
        "ConvTranspose1d(2, 2, 1, padding_mode='reflect')",
        "ConvTranspose1d(1, 1, 2, 2)(x(1, 1, 3), [9])",
        "LazyConv2d(2, 1)(x(3, 3))",
        "LazyLinear(2).weight.shape",
        "GroupNorm(2, 3)",
        "BatchNorm2d(2)(x(2, 2, 2))",
        "InstanceNorm1d(2, affine=True)(x(2, 3, 4))",
        "FractionalMaxPool2d(2)",
        "FractionalMaxPool2d(2, output_ratio=1.5)",
        "Unflatten(0, 2)",
        "MultiMarginLoss(3)",
        "TripletMarginLoss(0)",
        "AdaptiveLogSoftmaxWithLoss(8, 9, [5, 2])",
        "AdaptiveLogSoftmaxWithLoss(8, 9, [2])(x(1, 8), tensor([9]))",
        "RNN(2, 3, nonlinearity='gelu')",
        "GRU(2, 3, proj_size=1)",
        "LSTM(2, 3, proj_size=3)",
        "LSTM(2, 0)",
        "LSTM(2, 3, dropout=2)",
        "LSTM(2, 3)(x(2))",
        "LSTM(2, 3)(x(0, 1, 2))",
        "GRU(2, 3)(x(4, 1, 5))",
        "GRU(2, 3)(x(4, 2, 2), x(1, 1, 3))",
        "GRUCell(2, 3)(x(4, 2), x(1, 3))",
        "MultiheadAttention(5, 2)",
        "MultiheadAttention(4, 2)(*[x(3, 5)] * 3)",
        "MultiheadAttention(4, 2)(*[x(3, 4)] * 3, is_causal=True)",
        "MultiheadAttention(4, 2)(*[x(3, 1, 4)] * 3, attn_mask=x(3, 1))",
        "MultiheadAttention(4, 2)(*[x(3, 1, 4)] * 3, attn_mask=lib.ones(3, 3, dtype=lib.int64))",
        "MultiheadAttention(4, 2)(*[x(3, 2, 4)] * 3, key_padding_mask=x(3, 2))",
        "TransformerEncoderLayer(4, 2, activation='tanh')",
        "Transformer(4, 2, 1, 1, 4)(x(3, 2, 4), x(3, 1, 4))",
    ],
)
def test_refusals(source):
    both_refuse(source)


@pytest.mark.parametrize("kind", ["RNN", "GRU", "LSTM"])
def test_recurrent_layers_wider_than_a_panel_on_several_threads(kind):
    def program(lib):
        layer, x = getattr(lib.nn, kind)(3, 70, bidirectional=True), lib.rand(5, 29, 3, requires_grad=True)
        result = layer(x)
        return result, gradients(lib, result, [x, *layer.parameters()])

    alone = run_seeded(rushlight, program)
    with forced_threads():
        assert_same(run_seeded(rushlight, program), alone, tolerance=0)
    assert_same(alone, run_seeded(pytorch(), program), factor=5)


@pytest.mark.parametrize("dtype", ["bfloat16", "complex128"])
@pytest.mark.parametrize("kind", ["RNN", "GRU", "LSTM"])
def test_recurrent_layers_in_other_dtypes(kind, dtype):
    def program(lib):
        options = {"dtype": getattr(lib, dtype)}
        layer, x = getattr(lib.nn, kind)(3, 4, **options), lib.rand(5, 2, 3, requires_grad=True, **options)
        result = layer(x)
        return result, gradients(lib, result, [x, *layer.parameters()])

    agree(program)
