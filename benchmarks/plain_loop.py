"""Algorithm 1 as one would first write it: `torch.nn` modules, one seed, one loop.

The tests hold the package's stacked training to this loop, and the benchmark times it.
"""

from itertools import pairwise

import torch
from torch import nn
from torch.nn.functional import cross_entropy, mse_loss


def network(sizes):
    layers = []
    for inputs, outputs in pairwise(sizes):
        layers += [nn.Linear(inputs, outputs), nn.ReLU()]
    return nn.Sequential(*layers[:-1])


def train(m, encoder, decoder, adversary, provider, batches):
    """Train on (rows, private, utility, noise) batches, with the parameters of mechanism `m`."""
    generator = nn.ModuleList([encoder, decoder])
    parts = {generator: m.rate, adversary: m.critic_rate, provider: m.critic_rate}
    adam = {part: torch.optim.Adam(part.parameters(), betas=(0.5, 0.999)) for part in parts}

    def minimize(loss, *updated):
        for part in updated:
            part.zero_grad()
        loss.backward(inputs=[weights for part in updated for weights in part.parameters()])
        for part in updated:
            adam[part].param_groups[0]["lr"] = parts[part] * min(1, 2 - 2 * step / m.steps)
            adam[part].step()

    U = True
    for step, (x, private, utility, noise) in zip(range(m.steps), batches, strict=False):  # noqa: B007
        sanitized = decoder(encoder(x) + noise)
        C = mse_loss(sanitized, x)
        l_p = cross_entropy(adversary(sanitized), private)
        l_u = cross_entropy(provider(sanitized), utility)
        L = m.alpha * C - m.lambda_p * l_p + m.lambda_u * l_u
        if m.name == "alfr" and U:
            minimize(-L, adversary)
        elif m.name == "alfr":
            minimize(L, generator, provider)
        elif U:
            minimize(L, generator)
        else:
            minimize(l_p + l_u, adversary, provider)
        U = not U
