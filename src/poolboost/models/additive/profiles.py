"""What is known of each feature before any test is seen. Built once, and shared by the folds."""

from dataclasses import dataclass
from functools import cached_property

from poolboost.arrays import Floats
from poolboost.models.additive import evidence, shapes
from poolboost.models.additive.axes import SCREEN_BINS, SURFACE_BINS, Axis
from poolboost.models.additive.evidence import Finding

# The prior chance that an effect is one fixed shape, and not a free curve or surface.
ATOM_PRIOR = 0.6
# The chance that a number is in truth a label, such as a site's code or a day of collection.
UNORDERED_PRIOR = 0.01


@dataclass(frozen=True)
class Profile:
    """One feature's axes and shapes. ``direction`` is +1 or -1 if it is monotone, else 0."""

    fine: Axis
    direction: int

    @cached_property
    def medium(self) -> Axis:
        return self.fine.coarser(SURFACE_BINS)

    @cached_property
    def coarse(self) -> Axis:
        return self.fine.coarser(SCREEN_BINS)

    @cached_property
    def screen_atoms(self) -> shapes.Atoms:
        return shapes.atoms(self.coarse, places=3, centred=True)

    @cached_property
    def _curve_atoms(self) -> shapes.Atoms:
        return shapes.atoms(self.fine, places=24, centred=True)

    @cached_property
    def _surface_atoms(self) -> dict[bool, shapes.Atoms]:
        return {pure: shapes.atoms(self.medium, places=8, centred=pure) for pure in (False, True)}

    @cached_property
    def _curve_bases(self) -> list[Floats]:
        return [shapes.smooth_basis(self.fine, scale) for scale in shapes.CURVE_SCALES]

    @cached_property
    def _surface_bases(self) -> dict[bool, list[Floats]]:
        bases = [shapes.smooth_basis(self.medium, scale) for scale in shapes.SURFACE_SCALES]
        return {True: bases, False: list(map(shapes.with_constant, bases, shapes.SURFACE_SCALES))}

    def weigh(self, pull: Floats, weight: Floats, *, curves: bool) -> Finding:
        """The evidence for an effect of this feature, from a histogram on its fine axis."""
        if self.fine.kind == "category":
            single = evidence.of_single_levels(pull, weight)
            return evidence.mixture([(0.25, single), (0.75, evidence.of_levels(pull, weight))])
        findings = [(ATOM_PRIOR, evidence.of_atoms(self._curve_atoms, pull, weight))]
        if curves and len(self.fine) > 3:
            for prior, basis in zip(shapes.CURVE_SCALES.values(), self._curve_bases, strict=True):
                findings.append(((1 - ATOM_PRIOR) * prior, evidence.of_curve(basis, pull, weight)))
            findings.append((UNORDERED_PRIOR, evidence.of_levels(pull, weight)))
        return evidence.mixture(findings)

    def weigh_with(self, other: "Profile", pull: Floats, weight: Floats, *, pure: bool) -> Finding:
        """The evidence for a joint effect, from a histogram on the two medium axes.

        A pure one averages to zero along each axis; any other carries main effects too.
        """
        atoms = self._surface_atoms[pure], other._surface_atoms[pure]
        findings = [(ATOM_PRIOR, evidence.of_products(*atoms, pull, weight))]
        bases = self._surface_bases[pure], other._surface_bases[pure]
        for prior, left, right in zip(shapes.SURFACE_SCALES.values(), *bases, strict=True):
            if left.size and right.size:
                surface = evidence.of_surface(left, right, pull, weight)
                findings.append(((1 - ATOM_PRIOR) * prior, surface))
        return evidence.mixture(findings)
