"""Eigenvalues of many Laplacians of unequal sizes on a GPU, one Triton program a matrix.

Householder reflections make the matrix tridiagonal, and bisection on Sturm counts finds each eigenvalue.
torch 2.11's `eigvalsh` loops over the batch above n = 32.
"""

from itertools import groupby

import numpy as np
import torch
import triton
import triton.language as tl
from torch import Tensor


@triton.jit
def _eigenvalues(matrices, spectra, layout, scratch, WIDTH: tl.constexpr, ROWS: tl.constexpr):  # type: ignore[no-untyped-def]
    program = tl.program_id(0).to(tl.int64)
    n = tl.load(layout + 3 * program).to(tl.int32)
    matrix = matrices + tl.load(layout + 3 * program + 1)
    spectrum = spectra + tl.load(layout + 3 * program + 2)
    # Threads hand vectors to each other through memory, with a barrier between writing and reading.
    v_at = scratch + 5 * WIDTH * program
    w_at, u_at, diagonal, beside_squared = v_at + WIDTH, v_at + 2 * WIDTH, v_at + 3 * WIDTH, v_at + 4 * WIDTH

    # Step k owes the matrix the update A -= v w' + w v' of step k - 1. It pays while it multiplies by its own
    # reflector u, so the matrix is read and written once a step.
    columns = tl.arange(0, WIDTH)
    v = tl.zeros([WIDTH], tl.float32)
    w = tl.zeros([WIDTH], tl.float32)
    for k in range(n):
        tl.store(v_at + columns, v)
        tl.store(w_at + columns, w)
        tl.debug_barrier()
        row = tl.load(matrix + k * n + columns, (columns >= k) & (columns < n), other=0.0)
        row -= tl.load(v_at + k) * w + tl.load(w_at + k) * v
        tl.store(diagonal + columns, row, columns == k)
        live = (columns > k) & (columns < n)
        x = tl.where(live, row, 0.0)
        squared = tl.sum(x * x)
        tl.store(beside_squared + k, squared)
        norm = tl.sqrt_rn(squared)
        first = tl.sum(tl.where(columns == k + 1, x, 0.0))
        u = tl.where(columns == k + 1, x + tl.where(first < 0, -norm, norm), x)
        u = tl.where(squared > 1e-30, u / tl.sqrt_rn(squared + tl.abs(first) * norm), 0.0)  # |u|^2 = 2
        tl.store(u_at + columns, u)
        tl.debug_barrier()

        products = tl.zeros([ROWS, WIDTH], tl.float32)
        for top in range(k + 1, n, ROWS):
            rows = top + tl.arange(0, ROWS)[:, None]
            inside = rows < n
            cells = matrix + rows * n + columns[None, :]
            tile = tl.load(cells, inside & live[None, :], other=0.0)
            tile -= tl.load(v_at + rows, inside, other=0.0) * w[None, :]
            tile -= tl.load(w_at + rows, inside, other=0.0) * v[None, :]
            products += tile * tl.load(u_at + rows, inside, other=0.0)
            tl.store(cells, tile, inside & live[None, :])
        product = tl.where(live, tl.sum(products, 0), 0.0)
        v = u
        w = product - 0.5 * tl.sum(product * u) * u
        tl.debug_barrier()

    # Lane j finds eigenvalue j. The pivots of T - guess I that are negative count the eigenvalues below guess.
    guess = tl.full([WIDTH], 1.0, tl.float32)
    reach = 0.5
    for _ in range(24):
        below = tl.zeros([WIDTH], tl.int32)
        carried = tl.zeros([WIDTH], tl.float32)
        for k in range(n):
            pivot = tl.load(diagonal + k) - guess - carried
            pivot = tl.where(tl.abs(pivot) < 1e-20, -1e-20, pivot)
            below += (pivot < 0).to(tl.int32)
            carried = tl.load(beside_squared + k) / pivot
        guess += tl.where(below > columns, -reach, reach)
        reach *= 0.5
    tl.store(spectrum + columns, guess, columns < n)


def _width(matrices: Tensor) -> int:
    return max(32, triton.next_power_of_2(matrices.shape[-1]))


def laplacian_eigenvalues(laplacians: list[Tensor]) -> list[Tensor]:
    """float32 [..., n, n] each, with spectra in [0, 2] -> [..., n] each, ascending."""
    found: dict[int, Tensor] = {}
    largest_first = sorted(range(len(laplacians)), key=lambda index: -laplacians[index].shape[-1])
    for width, group in groupby(largest_first, key=lambda index: _width(laplacians[index])):
        stacks = {index: laplacians[index] for index in group}
        shapes = [stack.shape[:-1] for stack in stacks.values()]
        sizes = np.repeat([shape[-1] for shape in shapes], [shape[:-1].numel() for shape in shapes])
        layout = np.stack([sizes, np.cumsum(sizes**2) - sizes**2, np.cumsum(sizes) - sizes], axis=1)
        matrices = torch.cat([stack.flatten() for stack in stacks.values()])
        spectra, scratch = matrices.new_empty(int(sizes.sum())), matrices.new_empty(len(sizes), 5, width)
        layout_on_device = torch.from_numpy(layout).to(matrices.device, non_blocking=True)
        warps = min(16, max(1, width // 64))
        with torch.cuda.device_of(matrices):
            _eigenvalues[(len(sizes),)](
                matrices, spectra, layout_on_device, scratch, width, 512 * warps // width, num_warps=warps
            )
        parts = spectra.split([shape.numel() for shape in shapes])
        found |= {index: part.view(shape) for index, part, shape in zip(stacks, parts, shapes, strict=True)}
    return [found[index] for index in range(len(laplacians))]
