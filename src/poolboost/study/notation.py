"""Protocols written as text: one, such as ``dorfman:5``, or a family, such as ``dorfman``."""

import re
from collections.abc import Iterable
from math import isinf, isqrt

from poolboost.arguments import whole_number
from poolboost.data.limits import MAX_SUBGROUP_ROWS
from poolboost.errors import InputError
from poolboost.study.informative import MAX_SIZE, Informative
from poolboost.study.protocols import (
    Array,
    Dorfman,
    Halving,
    Hierarchy,
    Individual,
    MasterPool,
    Protocol,
)

SIZES = (2, 3, 4, 5, 6, 8, 10, 12, 16, 20)
# Compared by default only if the accuracy is stated for pools so large.
LARGE_SIZES = (25, 30, 40, 50, 64, 80, 100)
FAMILIES = ("master", "dorfman", "hierarchy", "array")
SURVEY_SIZES = range(1, 101)
MAX_PROTOCOLS = 2_000
# The likelihood of a wider array takes twice as long with each further row.
_DEFAULT_SIDES = range(4, 11)
# By the number of stages. With three, the search grows with the cube of the largest pool.
_LARGEST_INFORMATIVE = {2: MAX_SIZE, 3: 32}
_NUMBER = r"\d{1,9}"
_FORM = re.compile(
    rf"(?P<kind>[a-z]+)(?::(?P<sizes>{_NUMBER}(?:[,/x]{_NUMBER})*))?(?P<extras>(?:\+[^+]+)*)"
)
_EXTRA = re.compile(rf"master|(?P<name>confirm|stages)(?::(?P<count>{_NUMBER}))?")


def as_protocol(protocol: Protocol | str) -> Protocol:
    """The protocol itself, or the one that the text names."""
    if isinstance(protocol, Protocol):
        return protocol
    found = _FORM.fullmatch("".join(str(protocol).lower().split()))
    if not found:
        raise _unreadable(protocol)
    extras: dict[str, int] = {}
    for text in found["extras"].split("+")[1:]:
        extra = _EXTRA.fullmatch(text)
        if not extra:
            raise _unreadable(protocol)
        extras[extra["name"] or text] = int(extra["count"] or 1)
    confirm, sizes = extras.pop("confirm", 0), found["sizes"] or ""
    match found["kind"], sorted(extras):
        case "individual", [] if not sizes:
            return Individual(confirm=confirm)
        case "master", [] if sizes.isdigit():
            return MasterPool(int(sizes), confirm=confirm)
        case "dorfman", [] if sizes.isdigit():
            return Dorfman(int(sizes), confirm=confirm)
        case "halving", [] | ["stages"] if sizes.isdigit():
            return Halving(int(sizes), extras.get("stages"), confirm=confirm)
        case "informative", [] | ["stages"] if sizes.isdigit() or not sizes:
            size = int(sizes) if sizes else None
            return Informative(size, extras.get("stages", 2), confirm=confirm)
        case "hierarchy", [] if sizes and "x" not in sizes:
            stages = [tuple(map(int, stage.split("/"))) for stage in sizes.split(",")]
            return Hierarchy([s[0] if len(s) == 1 else s for s in stages], confirm=confirm)
        case "array", [] | ["master"] if re.fullmatch(r"\d+(x[1-9]\d*)?", sizes):
            return Array(*map(int, sizes.split("x")), master=bool(extras), confirm=confirm)
    raise _unreadable(protocol)


def _unreadable(text: object) -> InputError:
    return InputError(
        f"Cannot read the protocol {text!r}. Write one like: individual, master:10, dorfman:5, "
        "hierarchy:9,3,1, halving:8, array:8x12, array:10x10+master, informative, "
        "informative:12+stages:3 or dorfman:5+confirm:1."
    )


def candidates(
    protocols: Iterable[Protocol | str] | Protocol | str,
    sizes: Iterable[int] | None,
    largest_known: float,
    *,
    survey: bool,
) -> list[Protocol]:
    """The given protocols, in which a family's name stands for all its sizes.

    By default, a survey chooses from pools of every size up to 100.
    """
    usual = SURVEY_SIZES if survey else SIZES if isinf(largest_known) else SIZES + LARGE_SIZES
    chosen = [size for size in usual if size <= largest_known] if sizes is None else sizes
    chosen = [
        whole_number("A pool size", size, 1 if survey else 2, MAX_SUBGROUP_ROWS) for size in chosen
    ]
    sides = [side for side in chosen if sizes is not None or side in _DEFAULT_SIDES]

    def family(item: Protocol | str) -> Iterable[Protocol]:
        match item.strip().lower() if isinstance(item, str) else item:
            case "master":
                return (MasterPool(size) if size > 1 else Individual() for size in chosen)
            case "dorfman":
                return (Dorfman(size) for size in chosen if size > 1)
            case "halving":
                return (Halving(size) for size in chosen if size > 2)
            case "hierarchy":
                # Three stages need the fewest tests when the middle pools hold the square root.
                return (Hierarchy([size, -(-size // isqrt(size))]) for size in chosen if size > 3)
            case "array":
                return map(Array, sides)
            case "array+master":
                return (Array(side, master=True) for side in sides if side**2 <= largest_known)
            case "informative":
                return (
                    Informative(None if sizes is None else min(max(chosen), largest), stages)
                    for stages, largest in _LARGEST_INFORMATIVE.items()
                )
        return [as_protocol(item)]

    found: dict[Protocol, None] = {}
    for item in [protocols] if isinstance(protocols, Protocol | str) else protocols:
        for protocol in family(item):
            found[protocol] = None
            if len(found) > MAX_PROTOCOLS:
                raise InputError(f"Compare at most {MAX_PROTOCOLS:,} protocols. List fewer sizes.")
    return list(found)
