import numpy as np
import pytest
import torch
from torch.nn.utils import parameters_to_vector, vector_to_parameters

from benchmarks import plain_loop
from harmonize.errors import InputError
from harmonize.mechanisms import ALFR, UAEPUPET
from harmonize.nn import networks
from tests.helpers import toy_arguments


@pytest.mark.parametrize(
    ("kind", "step", "changed"),
    [
        (ALFR, 0, {"adversary"}),
        (ALFR, 1, {"encoder", "decoder", "provider"}),
        (UAEPUPET, 0, {"encoder", "decoder"}),
        (UAEPUPET, 1, {"adversary", "provider"}),
    ],
)
def test_each_step_changes_exactly_the_weights_that_the_algorithm_names(kind, step, changed):
    mechanism, lessons, rngs = kind(), [toy_arguments(200)], [np.random.default_rng(0)]
    nets = mechanism.networks(lessons, rngs)
    optimizers, batches = mechanism.optimizers(nets), mechanism.batches(lessons, rngs)
    for earlier in range(2 + step):  # so that momentum could move the wrong weights
        mechanism.update(nets, optimizers, earlier, next(batches))
    before = {name: net.weights.detach().clone() for name, net in nets.items()}
    mechanism.update(nets, optimizers, 2 + step, next(batches))
    assert {name for name, net in nets.items() if not net.weights.equal(before[name])} == changed


@pytest.mark.parametrize("kind", [ALFR, UAEPUPET])
@pytest.mark.parametrize("product", ["numpy", "torch"])  # the second is what a GPU runs
def test_stacked_training_equals_a_plain_loop(kind, product, monkeypatch):
    if product == "torch":
        monkeypatch.setattr(networks, "_matmul", torch.matmul)
    mechanism = kind(steps=12, batch=64, noise=0.3, alpha=2, lambda_p=0.7, lambda_u=1.3)
    lessons = [toy_arguments(300, seed) for seed in range(3)]
    fitted = mechanism.fit_copies(lessons)[1]

    rngs = [np.random.default_rng(1)]
    modules = []
    for stack in mechanism.networks(lessons[1:2], rngs).values():
        modules.append(plain_loop.network(stack.sizes))
        vector_to_parameters(stack.weights[0].clone(), modules[-1].parameters())
    batches = mechanism.batches(lessons[1:2], rngs)
    plain_loop.train(mechanism, *modules, ((x[0].T, p[0], u[0], n[0].T) for x, p, u, n in batches))
    for ours, module in zip((fitted.encoder_, fitted.decoder_), modules, strict=False):
        theirs = parameters_to_vector(module.parameters()).detach().numpy()
        np.testing.assert_allclose(ours[-len(theirs) :], theirs, atol=2e-4)


def test_training_hides_one_column_and_keeps_the_other():
    lesson = toy_arguments()
    released = UAEPUPET(steps=800, batch=128, lambda_p=2).fit(*lesson).transform(lesson.X)
    kept = [np.corrcoef(released[:, c], lesson.X[:, c])[0, 1] for c in (0, 1)]
    assert abs(kept[0]) < 0.5 < 0.85 < kept[1]


def test_latent_noise_is_adjustable_and_fresh_for_each_row():
    lesson = toy_arguments(200)
    twins = np.repeat(lesson.X[:1], 50, axis=0)
    spreads = [
        UAEPUPET(steps=2, noise=n).fit(*lesson).transform(twins).std(0).sum() for n in (0, 1)
    ]
    assert spreads[0] < 1e-5 < 1e-2 < spreads[1]


@pytest.mark.parametrize(
    ("params", "message"),
    [({"rate": 1e30}, "diverged"), ({"steps": 0}, "steps"), ({"lambda_p": -1}, "lambda_p")],
)
def test_bad_training_is_refused(params, message):
    with pytest.raises(InputError, match=message):
        ALFR(**{"steps": 20} | params).fit(*toy_arguments(200))


@pytest.mark.skipif(torch.cuda.is_available(), reason="there is a GPU")
def test_a_missing_gpu_is_named():
    with pytest.raises(InputError, match="no GPU"):
        ALFR(device="cuda").fit(*toy_arguments(200))


def test_every_tensor_of_a_step_is_on_the_chosen_device():
    """torch's `meta` device computes nothing, but refuses tensors from the CPU as a GPU does."""
    mechanism, lessons, rngs = (
        UAEPUPET(device="meta"),
        [toy_arguments(200)],
        [np.random.default_rng(0)],
    )
    nets = mechanism.networks(lessons, rngs)
    optimizers = {name: torch.optim.SGD([net.weights]) for name, net in nets.items()}
    losses = mechanism.update(nets, optimizers, 0, next(mechanism.batches(lessons, rngs)))
    assert losses.is_meta and nets["encoder"].weights.grad.is_meta


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_a_gpu_trains_what_the_cpu_does():
    lesson = toy_arguments(300)
    cpu, gpu = (UAEPUPET(steps=10, device=d).fit(*lesson).encoder_ for d in ("cpu", "cuda"))
    np.testing.assert_allclose(cpu, gpu, atol=1e-3)
