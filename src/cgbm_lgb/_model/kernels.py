"""Compiled loops. ``masks``, ``scoring``, ``tree_shap`` and ``uncertainty`` prepare them.

Importing this module imports numba, so that is put off until the first prediction. Most loops
are handed their room to work in, since one that makes arrays takes longer to compile.
"""

import numpy as np

from cgbm_lgb._model.trees import ZERO
from cgbm_lgb._utils.arrays import Array, Float32Array, IntArray
from cgbm_lgb._utils.jit import compiled

#: Rows binned together. They stay in the processor's nearest caches.
_BLOCK = 8192
#: LightGBM puts a threshold here when a split only sets the missing values apart.
_NO_THRESHOLD = 1e300
#: On fewer rows than this, a table of the sums of several trees costs more than it saves.
_FEW_ROWS = 32
#: The groups of trees in a word, and the bits of each. Their tables fit in the nearest cache.
GROUPS, GROUP_BITS = 6, 10
_GROUP_SIZE = 2**GROUP_BITS
#: The columns of loadings that are summed together.
PANEL = 64


@compiled
def _bin_levels(x: Array, missing: int, bins: IntArray) -> None:
    for i in range(len(x)):
        bins[i] = int(x[i]) if -1 < x[i] < missing else missing


@compiled
def _bin_numbers(
    x: Array, edges: Array, zero_is_missing: bool, missing: int, room: IntArray, values: Array
) -> None:
    """Count the edges below each value. There are ``2^k - 1`` edges, padded with infinity.

    The range is cut into equal stretches. Arithmetic finds a value's stretch, so that a binary
    search needs only the edges in that. ``room`` is twice as long as ``x``, and the counts go
    into its first half.
    """
    bins, starts = room, room[len(x) : len(x) + (len(x) + 7) // 8]
    low, high, last = np.inf, -np.inf, len(starts) - 1.0
    for edge in edges:
        if abs(edge) < _NO_THRESHOLD:
            low, high = edge if edge < low else low, edge
    scale = last / (high - low) if low < high else 0.0

    def stretch_of(value: float) -> np.uint32:
        """It never falls as the value rises, so rounding cannot put a value in the wrong bin."""
        place = (value - low) * scale
        return np.uint32((place if place < last else last) if place > 0 else 0.0)

    # Count each stretch's edges. The window of the search is a power of 2 above all those counts.
    window = 1
    for k in range(len(starts)):
        starts[k] = 0
    for edge in edges:
        own = stretch_of(edge)
        starts[own] += edge < np.inf
        if starts[own] >= window:
            window *= 2
    below, latest, step = 0, len(edges) + 1 - window, window // 2
    for k in range(len(starts)):
        starts[k], below = below if below < latest else latest, below + starts[k]

    for i in range(len(x)):
        values[i] = 0.0 if abs(x[i]) <= ZERO else x[i]
        bins[i] = stretch_of(values[i])
    for i in range(len(x)):
        bins[i] = starts[bins[i]]
    # All rows take one step of the binary search together, so that none waits for another.
    while step:
        ahead = edges[step - 1 :]
        for i in range(len(x)):
            bins[i] += step * (ahead[bins[i]] < values[i])
        step //= 2
    for i in range(len(x)):
        is_missing = np.isnan(values[i]) | (zero_is_missing & (values[i] == 0))
        bins[i] = missing if is_missing else bins[i]


@compiled
def bin_column(column: Array, categorical: bool, edges: Array, missing: int, out: IntArray) -> None:
    bins, values = np.empty(2 * _BLOCK, np.uint32), np.empty(_BLOCK)
    for start in range(0, len(column), _BLOCK):
        x, own = column[start : start + _BLOCK], out[start : start + _BLOCK]
        if categorical:
            _bin_levels(x, missing, bins)
        else:
            _bin_numbers(x, edges, np.bool_(False), missing, bins, values)
        for i in range(len(x)):
            own[i] = bins[i]


@compiled
def find_leaves(planes: IntArray, splits: IntArray, leaf: IntArray) -> None:
    """Replay one tree's splits in order, for a fit. ``scoring.replay_order`` numbers the leaves.

    A plane has a byte for each row. A split is a plane, a mask, a cut and a leaf: the rows of that
    leaf with ``plane & mask > cut`` move to a new one.
    """
    for i in range(len(leaf)):
        leaf[i] = 0
    for k in range(len(splits)):
        plane = planes[splits[k, 0]]
        # Narrow types let the compiler treat 32 or 64 rows in one instruction.
        mask, cut = np.uint8(splits[k, 1]), np.uint8(splits[k, 2])
        parent, child = leaf.dtype.type(splits[k, 3]), leaf.dtype.type(k + 1)
        for i in range(len(leaf)):
            moves = (leaf[i] == parent) & (np.uint8(plane[i] & mask) > cut)
            leaf[i] = child if moves else leaf[i]


@compiled
def _transpose(words: IntArray) -> None:
    """Transpose the 64 by 64 bits in each column of a flattened array with 64 rows.

    Squares of half the size swap places across the diagonal, and then the squares within those.
    """
    half, low, span = 32, 0xFFFFFFFF, len(words) >> 1
    for _ in range(6):
        for start in range(0, len(words), 2 * span):
            upper, lower = words[start:], words[start + span :]
            for i in range(span):
                a, b = upper[i], lower[i]
                change = ((a >> half) ^ b) & low
                upper[i], lower[i] = a ^ (change << half), b ^ change
        half, span = half >> 1, span >> 1
        low ^= low << half


@compiled
def fill_masks(
    columns: Array,
    sources: IntArray,
    edges: Array,
    answers: IntArray,
    step_sums: IntArray,
    step_values: Array,
    bins: IntArray,
    values: Array,
    masks: IntArray,
    totals: Array,
) -> None:
    """Bin each source, make the masks of its tests, and add its step functions to ``totals``.

    A row of ``masks`` takes 64 of them. ``bins`` and ``values`` are room to work in.
    """
    n = columns.shape[1]
    first_edge = first_answer = first_value = first_step = first_mask = 0
    for s in range(len(sources)):
        x, missing, end_edge = columns[sources[s, 0]], sources[s, 3], first_edge + sources[s, 4]
        if sources[s, 1]:
            _bin_levels(x, missing, bins)
        else:
            _bin_numbers(x, edges[first_edge:end_edge], sources[s, 2] != 0, missing, bins, values)
        first_edge = end_edge
        for _ in range(sources[s, 5]):
            table, own = answers[first_answer:], masks[first_mask]
            for i in range(n):
                own[i] = table[bins[i]]
            _transpose(own)
            first_answer, first_mask = first_answer + missing + 1, first_mask + 1
        for _ in range(sources[s, 6]):
            steps, total = step_values[first_value:], totals[step_sums[first_step]]
            for i in range(n):
                total[i] += steps[bins[i]]
            first_value, first_step = first_value + missing + 1, first_step + 1


@compiled
def add_trees(
    masks: IntArray,
    splits: IntArray,
    trees: IntArray,
    leaf_values: Array,
    groups: IntArray,
    beyond: IntArray,
    words: IntArray,
    tables: Array,
    total: Array,
) -> None:
    """Add trees to ``total``. A row of ``groups`` has the bounds of the groups in one word.

    ``beyond``, ``words`` and ``tables`` are room to work in.
    """
    n, width = len(total), masks.shape[1]
    for w in range(len(groups)):
        for i in range(len(words)):
            words[i] = 0
        first_tree, end_tree = groups[w, 0], groups[w, GROUPS]
        for k in range(trees[first_tree, 0], trees[end_tree, 0]):
            test, first, middle, end = splits[k, 0], splits[k, 1], splits[k, 2], splits[k, 3]
            bit = np.uint64(splits[k, 4] * width)
            for i in range(np.uint64(width)):
                rows = beyond[end, i] | (beyond[first, i] & masks[test, i])
                beyond[middle, i] = rows
                words[bit + i] ^= rows
        _transpose(words)
        if n < _FEW_ROWS or trees[first_tree + 1, 1] - trees[first_tree, 1] > _GROUP_SIZE:
            # The same additions in the same order, so that a row's score is the same in any batch.
            for i in range(n):
                for g in range(GROUPS):
                    value = 0.0
                    for t in range(groups[w, g], groups[w, g + 1]):
                        code = (words[i] >> trees[t, 2]) & (trees[t + 1, 1] - trees[t, 1] - 1)
                        value += leaf_values[trees[t, 1] + code]
                    total[i] += value
            continue
        for g in range(GROUPS):
            table, size = tables[g * _GROUP_SIZE :], 1
            table[0] = 0.0
            for t in range(groups[w, g], groups[w, g + 1]):
                count = trees[t + 1, 1] - trees[t, 1]
                for code in range(count - 1, -1, -1):
                    value, part = leaf_values[trees[t, 1] + code], table[code * size :]
                    for i in range(size):
                        part[i] = table[i] + value
                size *= count
        for i in range(n):
            value, word = total[i], words[i]
            for g in range(GROUPS):
                value += tables[g * _GROUP_SIZE + ((word >> g * GROUP_BITS) & (_GROUP_SIZE - 1))]
            total[i] = value


@compiled
def add_contributions(
    masks: IntArray,
    condition_starts: IntArray,
    values: Array,
    turn_starts: IntArray,
    features: IntArray,
    shares: Array,
    turns: IntArray,
    rules: Array,
    out: Array,
) -> None:
    """Add each leaf's SHAP values to ``out[feature]``. ``rules[m]`` integrates with m + 1 nodes."""
    n, width = out.shape[1], masks.shape[1]
    met, product = np.empty((2 * len(rules), 64 * width), np.uint8), np.empty(n)
    words = np.empty(width, np.int64)
    for leaf in range(len(values)):
        first = condition_starts[leaf]
        depth = condition_starts[leaf + 1] - first
        for j in range(depth):
            own = met[j]
            for i in range(width):
                rows = -1
                for turn in range(turn_starts[first + j], turn_starts[first + j + 1]):
                    rows &= masks[turns[turn, 0], i] ^ (turns[turn, 1] - 1)
                words[i] = rows
            for bit in range(64):
                part = own[bit * width : (bit + 1) * width]
                for i in range(width):
                    part[i] = (words[i] >> bit) & 1
        rule = (depth - 1) // 2
        for node in range(rule + 1):
            t, weight = rules[rule, 0, node], rules[rule, 1, node] * values[leaf]
            for i in range(n):
                product[i] = weight
            for j in range(depth):
                own, without = met[j], shares[first + j] * (1 - t)
                for i in range(n):
                    product[i] *= without + t * own[i]
            for j in range(depth):
                own, share = met[j], shares[first + j]
                gain, loss = (1 - share) / (share * (1 - t) + t), -1 / (1 - t)
                total = out[features[first + j]]
                for i in range(n):
                    total[i] += product[i] * (gain if own[i] else loss)


@compiled
def add_squares(
    ends: IntArray,
    cells: IntArray,
    weights: Array,
    first: int,
    panel: Float32Array,
    sums: Array,
    kept: Array,
    places: IntArray,
    total: Array,
) -> None:
    """Add the squares in each row of a sparse matrix times a panel, which starts at a cell.

    ``sums`` is room for a row of the product. ``kept`` and ``places`` are room for a row's entries,
    and three more.
    """
    # With a constant in its place, the compiler would unroll the loops and not vectorise them.
    width = panel.shape[1]
    for row in range(len(total)):
        count = 0
        for entry in range(np.uint64(ends[row]), np.uint64(ends[row + 1])):
            if cells[entry] >= first:
                kept[count], places[count] = weights[entry], cells[entry] - first
                count += 1
        for j in range(count, count + 3):
            kept[j], places[j] = 0.0, 0
        for k in range(width):
            sums[k] = 0.0
        # Four entries in one pass over the sums.
        for j in range(0, count, 4):
            a, b, c, d = kept[j], kept[j + 1], kept[j + 2], kept[j + 3]
            p, q, r, s = places[j], places[j + 1], places[j + 2], places[j + 3]
            for k in range(width):
                sums[k] += a * panel[p, k] + b * panel[q, k] + c * panel[r, k] + d * panel[s, k]
        # In eight parts, so that no addition waits for the one before it.
        value = 0.0
        for part in range(0, PANEL, 8):
            square = 0.0
            for k in range(part, part + 8):
                square += sums[k] * sums[k]
            value += square
        total[row] += value
