"""Anderson acceleration: guess the fixed point from the last few steps."""

import numpy as np

from dfcm.arrays import Array

_MEMORY = 8
_MOST_VALUES = 2**22  # shortens the memory where centres are huge, as for text


class Anderson:
    def __init__(self, size: int) -> None:
        self._memory = max(1, min(_MEMORY, _MOST_VALUES // size))
        self._images: list[Array] = []
        self._residuals: list[Array] = []
        self._reach = 50.0  # the longest leap to trust, in plain steps
        self._length = self._stride = 1.0

    def retreat(self) -> None:
        """The last leap raised the objective."""
        self._reach, self._stride = max(2.0, self._length / 4), 1.0
        self._images, self._residuals = [], []

    def leap(self, point: Array, image: Array) -> Array | None:
        """Where to look after a step from `point` to `image`; None until there is a history."""
        image, residual = image.ravel(), (image - point).ravel()
        images, residuals = self._images[-self._memory :], self._residuals[-self._memory :]
        self._images, self._residuals = [*images, image], [*residuals, residual]
        if not images:
            return None
        # einsum, because BLAS would round differently with each number of threads.
        changes = residual - np.array(residuals)
        gram = np.einsum("ik,jk->ij", changes, changes)
        if not 0 < (trace := gram.trace()) < np.inf:
            return None
        gram.flat[:: len(gram) + 1] += 1e-10 * trace
        mix = np.linalg.solve(gram, np.einsum("ik,k->i", changes, residual))
        move = residual - np.einsum("i,ik->k", mix, image - np.array(images))
        if (move * residual).sum() <= 0:
            # It points back at a saddle that the steps are leaving: stride away from that instead.
            self._stride *= 2
            move = self._stride * residual
        self._length = float((move * move).sum() / (residual * residual).sum()) ** 0.5
        if self._length > self._reach:
            move *= self._reach / self._length
            self._length = self._reach
            self._reach *= 2
        return point + move.reshape(point.shape)
