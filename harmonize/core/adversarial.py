"""ALFR and UAE-PUPET: Algorithm 1 of the paper."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import mse_loss

from harmonize.core import InputError
from harmonize.core.mechanism import Context, Dial, FitArguments, Mechanism, key_of, table_rng
from harmonize.core.networks import Adam, Stack, batches, cross_entropy, one_hot, run
from harmonize.core.rows import Array

GENERATOR = ("encoder", "decoder")  # γ; the adversary is γp and the utility provider γu
LOG_EVERY = 50
STACK = 32  # copies trained together; more gain nothing and take memory

Loss = Callable[[], Tensor]  # a term is computed only on the turns that use it


@dataclass(repr=False, eq=False)
class Adversarial(Mechanism):
    """An autoencoder trained to minimize L = α·C − λp·l_p + λu·l_u.

    C is the squared error's mean over the columns; for its sum, multiply `alpha` by their number.
    `steps` is the algorithm's deadline, in batches. `noise` is the standard deviation added to the
    latent code, in training and in the release. `from_releases = False` trains on the other group's
    raw rows, as Algorithm 2 is typeset. `losses_` holds C, l_p and l_u every 50 steps.
    """

    iterative: ClassVar[bool] = True
    dial = Dial("lambda_p", (30.0, 10.0, 3.0, 1.0, 0.3))
    turns: ClassVar[tuple[tuple[str, ...], tuple[str, ...]]]  # updated when U is true, and false

    alpha: float = 1.0
    lambda_p: float = 1.0
    lambda_u: float = 1.0
    noise: float = 0.0
    width: int = 32
    latent: int = 16
    steps: int = 1500
    batch: int = 512
    rate: float = 0.008
    critic_rate: float = 0.012
    rounds: int = 2
    device: str = "cpu"
    from_releases: bool = True

    def fit(self, X: Array, private: Array, utility: Array, context: Context) -> Self:
        return self.restore(
            self.fit_copies([FitArguments(X, private, utility, context)])[0].state()
        )

    def fit_copies(self, fits: Sequence[FitArguments]) -> list[Self]:
        """Train the copies in stacks, each of tables that have one shape."""
        self.check_parameters()
        alike, fitted = defaultdict(list), dict[int, Self]()
        for i, (X, private, utility, _) in enumerate(fits):
            alike[X.shape, private.max(), utility.max()].append(i)
        for same in alike.values():
            for stack in np.array_split(same, -(-len(same) // STACK)):
                fitted.update(zip(stack, self.train([fits[i] for i in stack]), strict=True))
        return [fitted[i] for i in range(len(fits))]

    def train(self, fits: Sequence[FitArguments]) -> list[Self]:
        """Algorithm 1, for a stack of copies."""
        rngs = [np.random.default_rng(fit.context.seed) for fit in fits]
        nets = self.networks(fits, rngs)
        optimizers = self.optimizers(nets)
        log = []
        for step, batch in zip(range(self.steps), self.batches(fits, rngs), strict=False):
            losses = self.update(nets, optimizers, step, batch)
            if losses is not None:
                log.append(losses)
        curves = torch.stack(log, dim=1).cpu().numpy()
        return [self.export(nets, i, curves[i], fits[i].context) for i in range(len(fits))]

    def update(
        self, nets: dict[str, Stack], optimizers: dict[str, Adam], step: int, batch: list[Tensor]
    ) -> Tensor | None:
        """One pass through the algorithm's loop. Every 50th returns each copy's C, l_p and l_u."""
        turn = self.turns[step % 2]
        for name, net in nets.items():
            net.weights.requires_grad_(name in turn).grad = None
        x, private, utility, noise = batch
        sanitized = nets["decoder"](nets["encoder"](x) + noise)

        def C() -> Tensor:
            return mse_loss(sanitized, x, reduction="none").sum((1, 2)) / x[0].numel()

        def l_p() -> Tensor:
            return cross_entropy(nets["adversary"](sanitized), private)

        def l_u() -> Tensor:
            return cross_entropy(nets["provider"](sanitized), utility)

        logged = None if step % LOG_EVERY else torch.stack([C(), l_p(), l_u()], dim=1).detach()
        if "encoder" in turn:
            L = self.alpha * C() - self.lambda_p * l_p() + self.lambda_u * l_u()
            L.sum().backward()
        else:
            self.critic_loss(l_p, l_u).sum().backward()
        for name in turn:
            rate = self.rate if name in GENERATOR else self.critic_rate
            optimizers[name].step(nets[name].weights.grad, rate * min(1, 2 - 2 * step / self.steps))
        return logged

    def critic_loss(self, l_p: Loss, l_u: Loss) -> Tensor:
        """What is minimized on the turn in which the generator rests."""
        raise NotImplementedError

    def transform(self, X: Array, persons: Array | None = None) -> Array:
        code = run(self.encoder_, X.astype(np.float32))
        noise = table_rng(self.key_, X).standard_normal(code.shape, np.float32)
        return run(self.decoder_, code + np.float32(self.noise) * noise)

    def networks(
        self, fits: Sequence[FitArguments], rngs: Sequence[np.random.Generator]
    ) -> dict[str, Stack]:
        """Fresh weights for the four networks of Fig. 2."""
        columns = fits[0].X.shape[1]
        ends = {
            "encoder": (columns, self.latent),
            "decoder": (self.latent, columns),
            "adversary": (columns, 1 + max(int(fit.private.max()) for fit in fits)),
            "provider": (columns, 1 + max(int(fit.utility.max()) for fit in fits)),
        }
        return {
            name: Stack.fresh((first, self.width, self.width, last), rngs, self.device)
            for name, (first, last) in ends.items()
        }

    def optimizers(self, nets: dict[str, Stack]) -> dict[str, Adam]:
        """Adam with little momentum, which would make the two players overshoot each other."""
        return {name: Adam(net.weights, momentum=0.5) for name, net in nets.items()}

    def batches(
        self, fits: Sequence[FitArguments], rngs: Sequence[np.random.Generator]
    ) -> Iterator[list[Tensor]]:
        """Rows, their two labels, and latent noise."""
        parts = [(fit.X, one_hot(fit.private), one_hot(fit.utility)) for fit in fits]
        widths = [part.shape[1] for part in parts[0]]
        streams = [torch.Generator().manual_seed(int(rng.integers(2**63))) for rng in rngs]
        for rows in batches([np.hstack(part) for part in parts], self.batch, rngs, self.device):
            noise = torch.zeros(len(rows), self.latent, rows.shape[2])
            if self.noise:
                for part, stream in zip(noise, streams, strict=True):
                    part.normal_(0, self.noise, generator=stream)
            yield [*rows.split(widths, dim=1), noise.to(self.device)]

    def export(self, nets: dict[str, Stack], copy: int, losses: Array, context: Context) -> Self:
        """One copy's generator, as a fitted mechanism."""
        state = {f"{name}_": nets[name].export(copy) for name in GENERATOR} | {"losses_": losses}
        if not all(np.isfinite(array).all() for array in state.values()):
            raise InputError(f"Training {self.name} diverged. Lower `rate` or `lambda_p`.")
        return self.copy().restore(state | {"key_": key_of(context)})

    def check_parameters(self) -> None:
        super().check_parameters()
        for key in ("width", "latent", "steps", "batch", "rate", "critic_rate"):
            if not 0 < getattr(self, key) < np.inf:
                raise InputError(f"`{key}` of {self.name} must be a finite number above 0.")
        for key in ("alpha", "lambda_p", "lambda_u", "noise"):
            if not 0 <= getattr(self, key) < np.inf:
                raise InputError(f"`{key}` of {self.name} must be a finite number, 0 or more.")
        if not (named := re.fullmatch(r"cpu|mps|cuda(?::(\d+))?", self.device)):
            raise InputError(f'`device` must be "cpu", or "cuda" for a GPU, not {self.device!r}.')
        gpus = torch.mps.device_count() if self.device == "mps" else torch.cuda.device_count()
        if self.device != "cpu" and int(named[1] or 0) >= gpus:
            raise InputError(f'torch finds no GPU {self.device!r}. Set `device` to "cpu".')


@dataclass(repr=False, eq=False)
class ALFR(Adversarial, name="alfr"):
    """Edwards and Storkey's censored autoencoder: the adversary, then everything else."""

    turns = (("adversary",), (*GENERATOR, "provider"))

    def critic_loss(self, l_p: Loss, l_u: Loss) -> Tensor:
        return self.lambda_p * l_p()  # −L, less the terms that the adversary cannot move


@dataclass(repr=False, eq=False)
class UAEPUPET(Adversarial, name="uae-pupet"):
    """Mandal, Amariucai and Wei's noisy autoencoder: the generator, then both classifiers."""

    turns = (GENERATOR, ("adversary", "provider"))

    noise: float = 0.1

    def critic_loss(self, l_p: Loss, l_u: Loss) -> Tensor:
        return l_p() + l_u()
