from tests.sampling import CHANNELS_LAST, FULL_FLOATS, Call, Samples, T


def steps_of(name):
    def run(library, start, grad, **settings):
        param = start.detach().clone()
        optimizer = getattr(library.optim, name)([param], lr=0.1, **settings)
        for scale in (1, -0.5, 0.25):
            param.grad = grad.detach() * scale
            optimizer.step()
        return param

    return run


def calls(*settings):
    operands = [(T(37), T(37)), (T(), T()), (T(0, 2), T(0, 2)), (T(2, 3, 2, 2, order=CHANNELS_LAST), T(2, 3, 2, 2))]
    return [Call(*pair, **each) for pair in operands for each in ({}, *settings)]


SAMPLES = [
    Samples(
        "optim.SGD",
        calls({"momentum": 0.9, "dampening": 0.2}, {"momentum": 0.5, "nesterov": True, "weight_decay": 0.1}),
        dtypes=FULL_FLOATS,
        run=steps_of("SGD"),
        covers=["sgd_step"],
    ),
    Samples(
        "optim.Adam",
        calls({"amsgrad": True, "maximize": True}, {"weight_decay": 0.1, "decoupled_weight_decay": True}),
        dtypes=FULL_FLOATS,
        run=steps_of("Adam"),
        covers=["adam_step"],
    ),
]
