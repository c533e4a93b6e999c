"""The cheapest one-to-one matching of rows to columns. scipy has one, but grading must not wait for numpy."""

import math
from collections.abc import Sequence


def cheapest_matching(costs: Sequence[Sequence[int]]) -> list[tuple[int, int]]:
    """(row, column) for every row, or for every column if those are fewer.

    The Hungarian method: rows join one at a time, each along the cheapest path that ends at a free column.
    """
    if not costs or not costs[0]:
        return []
    rows, columns = len(costs), len(costs[0])
    if rows > columns:
        return [(row, column) for column, row in cheapest_matching(list(zip(*costs, strict=True)))]
    row_price, column_price = [0] * rows, [0] * columns
    owner: dict[int, int] = {}  # column -> row
    for new_row in range(rows):
        distance: list[float] = [math.inf] * columns
        came_from, unreached, reached = [-1] * columns, list(range(columns)), []
        row, column, length = new_row, -1, 0
        while True:
            for other in unreached:
                through = length + costs[row][other] - row_price[row] - column_price[other]
                if through < distance[other]:
                    distance[other], came_from[other] = through, column
            column = min(unreached, key=lambda other: (distance[other], other in owner))
            unreached.remove(column)
            length = int(distance[column])
            if column not in owner:
                break
            reached.append(column)
            row = owner[column]
        row_price[new_row] += length
        for other in reached:
            row_price[owner[other]] += length - int(distance[other])
            column_price[other] -= length - int(distance[other])
        while column >= 0:
            owner[column] = owner.get(came_from[column], new_row)
            column = came_from[column]
    return [(row, column) for column, row in owner.items()]
