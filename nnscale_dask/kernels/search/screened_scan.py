"""The screened scan: visitors meet panels, and the pairs that their codes cannot rule out are shortlisted.

In a mutual meeting the panels' rows are queries too, with a slot for each lane, so that a pair serves both.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..runtime.jit import SPARE, Floats, Integers, aligned, inline, kernel, plain_int, subroutine
from ..runtime.simd import (
    Lanes,
    bit_count,
    bits,
    convert,
    fma,
    item,
    lane_min,
    lane_sum,
    larger,
    load,
    lowest_bit,
    select,
    splat,
    store,
)
from .codes import ERROR, N_TERMS, NORM, SCALE, SLACK, Panels, Visitors, fetch_row
from .screens import STEP, is_manhattan
from .shortlist import (
    Exact,
    Scratch,
    Shortlists,
    Single,
    admit,
    fetch_list,
    keep_nearest,
    new_scratch,
    reach_of,
    recheck,
    safe_rank,
    tighten,
)
from .tiles import PANEL, TILE_MULTIPLE, tile_sums
from .whole_codes import WholeCodes, whole_product

_MOST_VISITORS = 20 * TILE_MULTIPLE  # That share one reading of a panel.
_MOST_LINES = 3072 // PANEL  # Their keys leave room for a panel in the first-level cache.


class _Hits(NamedTuple):
    """Pairs that passed. Nothing branches on one, since the processor could not predict it.

    A line is a visitor against the current panel. A tile's lines are kept if any of them has a hit.
    """

    visitors: Integers  # Of each line.
    keys: NDArray[np.float32]  # (line, lane)
    lines: Integers  # Of each hit.
    masks: Integers  # Of each hit, whose lane is the lowest bit.
    lowers: NDArray[np.float32]  # Of each hit: bounds on its distance, in the unit of the shortlists.
    uppers: NDArray[np.float32]
    farthest: NDArray[np.float32]  # Of each line in an opening: the highest of its upper bounds.
    radii: NDArray[np.float32]  # Of each lane in a mutual meeting: its reach plus its error.


class _Place(NamedTuple):
    panel: int
    n_opening: int  # If not zero, only about so many lanes pass: those with the least keys.
    is_mutual: bool
    ratio: Single  # The cell's unit over that of the shortlists.
    share_seen: float


@inline
def _test(
    sums: Lanes,
    panels: Panels,
    place: _Place,
    visitors: Visitors,
    index: int,
    reach: Single,
    radii: NDArray[Single],
) -> tuple[Lanes, int]:
    """A row may be within reach only if its code is within reach plus both errors of the visitor's."""
    at, own = place.panel * N_TERMS * PANEL, index * N_TERMS
    scaled = convert(sums, np.float32) * load(panels.terms, at + SCALE * PANEL, PANEL)
    keys = fma(scaled, item(visitors.terms, own + SCALE), load(panels.terms, at + NORM * PANEL, PANEL))
    error, norm = item(visitors.terms, own + ERROR), item(visitors.terms, own + NORM)
    radius = load(panels.terms, at + ERROR * PANEL, PANEL) + (reach + error)
    if place.is_mutual:
        radius = larger(radius, load(radii, 0, PANEL) + error)
    limits = radius - norm if is_manhattan(panels.codes) else fma(radius, radius, -norm)
    return keys, bits(keys <= limits)


@subroutine
def _least_lanes(hits: _Hits, line: int, count: int) -> int:
    """A mask of at least `count` lanes, or of none if the panel has too few."""
    keys, mask = load(hits.keys, line * PANEL, PANEL), 0
    keys = select(keys < np.inf, keys, np.inf)  # Padding is NaN.
    while bit_count(mask) < count:
        least = lane_min(keys)
        if least == np.inf:
            return 0
        mask |= bits(keys == least)
        keys = select(keys == least, np.inf, keys)
    return mask


@inline
def _screen(
    panels: Panels,
    place: _Place,
    visitors: Visitors,
    slots: Integers,
    first: int,
    stop: int,
    reach: NDArray[np.float32],
    lane_reach: NDArray[np.float32],
    hits: _Hits,
) -> tuple[int, int]:
    """Screen visitors until the lines are full. Returns the next visitor, and the number of hits."""
    stretch, n_lines = np.float32(1 + SLACK) / place.ratio, 0
    if place.is_mutual:
        errors = load(panels.terms, (place.panel * N_TERMS + ERROR) * PANEL, PANEL)
        store(hits.radii, 0, fma(load(lane_reach, place.panel * PANEL, PANEL), stretch, errors))
    while first < stop and n_lines < _MOST_LINES:
        sums = tile_sums(panels.codes, place.panel, visitors.codes, first, visitors.starts)
        passed = 0
        for step in range(len(sums)):
            index, line = first + step, n_lines + step
            own_reach = item(reach, item(slots, index)) * stretch
            keys, mask = _test(sums[step], panels, place, visitors, index, own_reach, hits.radii)
            store(hits.keys, line * PANEL, keys)
            hits.visitors[np.uint64(line)], hits.masks[np.uint64(line)] = index, mask
            passed |= mask
        n_lines += len(sums) if passed else 0
        first += len(sums)
    for line in range(n_lines if place.n_opening else 0):
        hits.masks[line] = _least_lanes(hits, line, place.n_opening)
    n_hits = 0
    for line in range(n_lines):
        mask = item(hits.masks, line)
        hits.masks[np.uint64(n_hits)], hits.lines[np.uint64(n_hits)] = mask, line
        n_hits += (mask != 0) & (item(hits.visitors, line) < stop)
    hit = 0
    while hit < n_hits:  # A mask with more bits joins the end of the queue.
        mask = item(hits.masks, hit)
        mask &= mask - 1
        hits.masks[np.uint64(n_hits)], hits.lines[np.uint64(n_hits)] = mask, item(hits.lines, hit)
        n_hits += mask != 0
        hit += 1
    return first, n_hits


@inline
def _set_bounds(
    hits: _Hits, hit: int, least: Single, most: Single, error: Single, ratio: Single, caution: float
) -> None:
    """From the least and the most that the distance between two codes can be, and the sum of their errors."""
    hits.lowers[np.uint64(hit)] = (least * np.float32(1 - SLACK) - error) * ratio
    hits.uppers[np.uint64(hit)] = (most * np.float32(1 + SLACK) + np.float32(caution) * error) * ratio


@inline
def _roots(square: Single, norms: Single, rounding: float) -> tuple[Single, Single]:
    """The least and the most that a distance can be, whose square came from lowered norms."""
    doubt = np.float32(2 * rounding / (1 - rounding)) * norms
    return np.sqrt(square if square > 0 else np.float32(0)), np.sqrt(square + doubt)


@inline
def _bound(
    panels: Panels, place: _Place, visitors: Visitors, hits: _Hits, n_hits: int, caution: float
) -> None:
    for hit in range(n_hits):
        line, lane = item(hits.lines, hit), lowest_bit(item(hits.masks, hit))
        at, own = place.panel * N_TERMS * PANEL + lane, item(hits.visitors, line) * N_TERMS
        norm = item(visitors.terms, own + NORM)
        least = most = item(hits.keys, line * PANEL + lane) + norm
        if not is_manhattan(panels.codes):
            least, most = _roots(least, norm + item(panels.terms, at + NORM * PANEL), panels.rounding)
        error = item(visitors.terms, own + ERROR) + item(panels.terms, at + ERROR * PANEL)
        _set_bounds(hits, hit, least, most, error, place.ratio, caution)


@subroutine
def _bound_by_whole_rows(whole: WholeCodes, place: _Place, hits: _Hits, n_hits: int, caution: float) -> None:
    for hit in range(n_hits):
        index = item(hits.visitors, item(hits.lines, hit))
        lane = place.panel * PANEL + lowest_bit(item(hits.masks, hit))
        own, other = whole.visitor_terms[np.uint64(index)], whole.lane_terms[np.uint64(lane)]
        norms = own[NORM] + other[NORM]
        # Each scale carries a factor of -2, of which a square needs one.
        square = norms - np.float32(0.5) * own[SCALE] * (other[SCALE] * whole_product(whole, index, lane))
        least, most = _roots(square, norms, whole.rounding)
        _set_bounds(hits, hit, least, most, own[ERROR] + other[ERROR], place.ratio, caution)


@subroutine
def _open(slots: Integers, hits: _Hits, n_hits: int, lists: Shortlists) -> None:
    """Bring each visitor's reach down to the farthest of its hits, which are not listed."""
    hits.farthest[:] = 0
    for hit in range(n_hits):
        line, upper = hits.lines[hit], hits.uppers[hit]
        hits.farthest[line] = max(hits.farthest[line], upper) if upper < np.inf else np.inf
    for line in hits.lines[:n_hits]:
        slot = slots[hits.visitors[line]]
        lists.reach[slot] = min(lists.reach[slot], hits.farthest[line])


@inline
def _shortlist(
    panels: Panels,
    place: _Place,
    slots: Integers,
    hits: _Hits,
    first: int,
    stop: int,
    lists: Shortlists,
    lane_lists: Shortlists,
) -> tuple[int, int, int]:
    """Admit hits until a list is crowded. Returns the next hit, and the crowded slot and lane, or -1 for each."""
    for hit in range(first, stop):
        slot = item(slots, item(hits.visitors, item(hits.lines, hit)))
        lane = place.panel * PANEL + lowest_bit(item(hits.masks, hit))
        row, lower, upper = item(panels.rows, lane), item(hits.lowers, hit), item(hits.uppers, hit)
        if row == item(lists.excluded, slot):
            continue
        is_slot_crowded = admit(lists, slot, row, lower, upper) and tighten(lists, slot, place.share_seen)
        is_lane_crowded = (
            place.is_mutual
            and admit(lane_lists, lane, item(lists.queries, slot), lower, upper)
            and tighten(lane_lists, lane, place.share_seen)
        )
        if is_slot_crowded or is_lane_crowded:
            return hit + 1, slot if is_slot_crowded else -1, lane if is_lane_crowded else -1
    return stop, -1, -1


@subroutine
def _meet(
    panels: Panels,
    visitors: Visitors,
    whole: WholeCodes,
    slots: Integers,
    meeting: Integers,
    is_mutual: bool,
    hits: _Hits,
    sides: tuple[Shortlists, Exact, Shortlists, Exact],
    scratch: Scratch,
) -> tuple[int, int]:
    cell, first_visitor, stop_visitor, first_panel, stop_panel, n_seen = meeting
    n_full_panels = max(panels.first[cell + 1] - panels.first[cell] - 1, 1)
    lists, exact, lane_lists, lane_exact = sides
    ratio = np.float32(panels.units[cell] / lists.unit)
    n_groups = -(-(stop_visitor - first_visitor) // _MOST_VISITORS)
    size = -(-(stop_visitor - first_visitor) // (n_groups * TILE_MULTIPLE)) * TILE_MULTIPLE
    n_passed, n_read = 0, 0
    for start in range(first_visitor, stop_visitor, size):
        stop = min(start + size, stop_visitor)
        for index in range(start, stop):
            fetch_list(lists, slots[index])
            fetch_row(whole.of_visitors, index)
        # With no reach yet, every lane would pass. So an opening turn takes one from the first panel's nearest.
        is_new = lists.reach[slots[start]] == np.inf
        for turn in range(first_panel - is_new, stop_panel):
            panel = max(turn, first_panel)
            if is_mutual and start == first_visitor:
                for lane in range(panel * PANEL, (panel + 1) * PANEL):
                    fetch_list(lane_lists, lane)
                    fetch_row(whole.of_lanes, lane)
            n_to_come = 0 if is_mutual else stop_panel - 1 - panel
            share_seen = (n_seen - n_to_come) / n_full_panels
            n_opening = safe_rank(lists, share_seen) + 1 if turn < panel else 0  # One may be excluded.
            place, first = _Place(panel, n_opening, is_mutual, ratio, share_seen), start
            while first < stop:
                first, n_hits = _screen(
                    panels, place, visitors, slots, first, stop, lists.reach, lane_lists.reach, hits
                )
                if len(whole.of_lanes):
                    _bound_by_whole_rows(whole, place, hits, n_hits, lists.caution)
                else:
                    _bound(panels, place, visitors, hits, n_hits, lists.caution)
                if n_opening:
                    _open(slots, hits, n_hits, lists)
                    continue
                hit = plain_int(0)
                while hit < n_hits:
                    hit, slot, lane = _shortlist(panels, place, slots, hits, hit, n_hits, lists, lane_lists)
                    if slot >= 0:
                        n_read += recheck(lists, slot, exact, scratch)
                        keep_nearest(lists, slot, exact)
                    if lane >= 0:
                        n_read += recheck(lane_lists, lane, lane_exact, scratch)
                        keep_nearest(lane_lists, lane, lane_exact)
                n_passed += n_hits
    return n_passed, n_read


@kernel
def hold_meetings(
    panels: Panels,
    visitors: Visitors,
    whole: WholeCodes,
    slots: Integers,
    meetings: Integers,
    is_mutual: bool,
    sides: tuple[Shortlists, Exact, Shortlists, Exact],
) -> tuple[int, int, int]:
    """Visitor i fills the list in slots[i]. Returns how many pairs were screened, passed and rechecked.

    A meeting is a cell, a range of visitors, a range of panels, and how many of the cell's panels they have then seen.
    The slots are padded as the visitors are. The sides are the visitors' lists and results, then the lanes'.
    """
    n_lines = _MOST_LINES + TILE_MULTIPLE
    hits = _Hits(
        np.empty(n_lines, np.int64),
        aligned(np.empty(n_lines * PANEL + SPARE, np.float32)),
        np.empty(n_lines * PANEL, np.int64),
        np.empty(n_lines * PANEL, np.int64),
        np.empty(n_lines * PANEL, np.float32),
        np.empty(n_lines * PANEL, np.float32),
        np.empty(n_lines, np.float32),
        aligned(np.empty(PANEL + SPARE, np.float32)),
    )
    lists, exact, lane_lists, _ = sides
    scratch = new_scratch(
        lists.k, max(lists.candidates.shape[1], lane_lists.candidates.shape[1]), exact.queries.shape[1]
    )
    n_screened, n_passed, n_read = 0, 0, 0
    for meeting in meetings:
        passed, read = _meet(panels, visitors, whole, slots, meeting, is_mutual, hits, sides, scratch)
        _, first_visitor, stop_visitor, first_panel, stop_panel, _ = meeting
        n_screened += (stop_visitor - first_visitor) * (stop_panel - first_panel) * PANEL
        n_passed, n_read = n_passed + passed, n_read + read
    return n_screened, n_passed, n_read


@inline
def _distance_to_centre(query: NDArray[Any], centre: Floats, inverse_unit: float) -> float:
    squares = splat(0.0, STEP)
    whole = len(query) - len(query) % STEP
    for feature in range(0, whole, STEP):
        gaps = (convert(load(query, feature, STEP), np.float64) - load(centre, feature, STEP)) * inverse_unit
        squares = fma(gaps, gaps, squares)
    total = lane_sum(squares)
    for feature in range(whole, len(query)):
        total += ((query[feature] - centre[feature]) * inverse_unit) ** 2
    return math.sqrt(total)


@subroutine
def _mark_cells(
    panels: Panels, queries: NDArray[Any], lists: Shortlists, start: int, are_in_reach: NDArray[np.bool_]
) -> None:
    for slot in range(start, start + are_in_reach.shape[1]):
        if lists.queries[slot] < 0:
            continue
        tighten(lists, slot, 1.0)
        query, reach = queries[lists.queries[slot]], reach_of(lists, slot)
        for cell, unit in enumerate(panels.units):
            distance = _distance_to_centre(query, panels.centres[cell], 1 / unit) * unit
            are_in_reach[cell, slot - start] = (
                not reach < distance * (1 - SLACK) - panels.radii[cell] < np.inf
            )


@kernel
def cells_in_reach(
    panels: Panels, queries: NDArray[Any], lists: Shortlists, start: int, stop: int
) -> NDArray[np.bool_]:
    """By cell, and by slot from `start`."""
    are_in_reach = np.zeros((len(panels.units), stop - start), np.bool_)
    _mark_cells(panels, queries, lists, start, are_in_reach)
    return are_in_reach
