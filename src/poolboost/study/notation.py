"""Protocols written as text, such as ``dorfman:5``: the inverse of ``str(protocol)``."""

import re
from typing import Any

from poolboost.assay.grammar import Rate
from poolboost.errors import InputError
from poolboost.study.accuracy import Assay
from poolboost.study.informative import Informative
from poolboost.study.protocols import (
    Array,
    Dorfman,
    Halving,
    Hierarchy,
    Individual,
    MasterPool,
    Protocol,
)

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


def assay_for(
    protocol: Protocol | str, sensitivity: Rate, specificity: Rate, dilution: Any = None
) -> Assay:
    return Assay(as_protocol(protocol), sensitivity, specificity, dilution)


def _unreadable(text: object) -> InputError:
    return InputError(
        f"Cannot read the protocol {text!r}. Write one like: individual, master:10, dorfman:5, "
        "hierarchy:9,3,1, halving:8, array:8x12, array:10x10+master, informative, "
        "informative:12+stages:3 or dorfman:5+confirm:1."
    )
