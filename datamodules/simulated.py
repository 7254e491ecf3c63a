"""The embedded data: simulated people, made on first use."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from itertools import product
from typing import Any, Literal

from datamodules.catalogue import Entry, walk_groups
from datamodules.classification import IdentityDataModule
from datamodules.errors import require, require_positive
from datamodules.events.sources import Source
from datamodules.few_shot import FewShotDataModule
from datamodules.preprocessing import GaitPreprocessing
from datamodules.simulator.clips import (
    SimulatedAction,
    SimulatedGesture,
    SimulatedStroll,
    SimulatedWalk,
)
from datamodules.simulator.gestures import GESTURES


@dataclass(kw_only=True, eq=False)
class SimulatedGestures(FewShotDataModule):
    """DVS128 Gesture's eleven gestures, or invented ones. The last people are for testing."""

    invented: int = 0
    """This many random gestures in place of the eleven: half are made once, and half repeat."""
    people: int = 40
    """People who perform the base classes."""
    test_people: int = 20
    """Other people, who perform the novel classes."""
    takes: int = 1
    """Clips of each gesture by each person."""
    seed: int = 0
    """Another seed gives other people, and other invented gestures."""

    def origin(self) -> str:
        cast = self.people, self.test_people, self.takes
        return f"simulated gestures {self.invented} {cast} {self.seed}"

    def catalogue(self) -> list[Entry]:
        require_positive("data", people=self.people, test_people=self.test_people, takes=self.takes)
        require(self.invented >= 0, "--data.invented cannot be negative")
        names: dict[Any, str] = {number: f"invented{number:02}" for number in range(self.invented)}
        names = names or {name: name for name in GESTURES}
        return [
            Entry(
                SimulatedGesture(gesture=gesture, person=person, take=take, seed=self.seed),
                names[gesture],
                "train" if person < self.people else "test",
                f"person {person} of seed {self.seed}",
            )
            for person, gesture, take in product(
                range(self.people + self.test_people), names, range(self.takes)
            )
        ]

    def describe(self) -> dict[str, Any]:
        return {"simulated": True, **super().describe()}


@dataclass(kw_only=True, eq=False)
class SimulatedWalkers(IdentityDataModule):
    """People walking. As in CASIA-B, only tests have bags and coats."""

    people: int = 10
    """The number of people."""
    takes: int = 24
    """Training walks of each person at each view."""
    test_takes: int = 8
    """Test walks of each person at each view, in each condition."""
    views: tuple[int, ...] = (90,)
    """Angles of the walk, in degrees: 0 is towards the camera, 90 across."""
    conditions: tuple[Literal["nm", "bg", "cl"], ...] = ("nm",)
    """Test walks are normal (nm), with a bag (bg) or in a coat (cl)."""
    seed: int = 0
    """Another seed gives other people."""

    def origin(self) -> str:
        walks = self.takes, self.test_takes, self.views, self.conditions
        return f"simulated walkers {self.people} {walks} {self.seed}"

    def catalogue(self) -> list[Entry]:
        require_positive("data", people=self.people, takes=self.takes, test_takes=self.test_takes)
        walks = [
            *product(["nm"], range(self.takes)),
            *product(self.conditions, range(self.takes, self.takes + self.test_takes)),
        ]
        return [
            Entry(
                SimulatedWalk(
                    person=person, view=view, condition=condition, take=take, seed=self.seed
                ),
                label=f"person {person}",
                split="train" if take < self.takes else "test",
                groups=walk_groups(condition, view % 360),
            )
            for person, view, (condition, take) in product(range(self.people), self.views, walks)
        ]

    def describe(self) -> dict[str, Any]:
        return {"simulated": True, **super().describe()}


@dataclass(kw_only=True, eq=False)
class _ManyClasses(FewShotDataModule, ABC):
    """So many classes, of a few clips each, that a network has to learn how to compare."""

    base_classes: int = 1600
    """Classes to train on."""
    test_classes: int = 40
    """Other classes, to test on."""
    clips_each: int = 4
    """Clips of each class."""
    seed: int = 0
    """Another seed gives other classes."""

    @abstractmethod
    def clip(self, number: int, take: int) -> Source: ...

    def origin(self) -> str:
        sizes = self.base_classes, self.test_classes, self.clips_each
        return f"{type(self).__name__} {sizes} {self.seed}"

    def catalogue(self) -> list[Entry]:
        names = "base_classes", "test_classes", "clips_each"
        require_positive("data", **{name: getattr(self, name) for name in names})
        numbers = range(self.base_classes + self.test_classes)
        return [
            Entry(
                self.clip(number, take),
                f"simulated {number}",
                "train" if number < self.base_classes else "test",
            )
            for number, take in product(numbers, range(self.clips_each))
        ]

    def describe(self) -> dict[str, Any]:
        return {"simulated": True, **super().describe()}


@dataclass(kw_only=True, eq=False)
class SimulatedActions(_ManyClasses):
    """Invented actions of the whole body. Each clip is by another person."""

    def clip(self, number: int, take: int) -> Source:
        return SimulatedAction(
            action=number, person=number * self.clips_each + take, seed=self.seed
        )


@dataclass(kw_only=True, eq=False)
class SimulatedStrolls(_ManyClasses):
    """People who walk in any direction, at any distance, in changing clothes."""

    preprocessing: GaitPreprocessing = field(default_factory=GaitPreprocessing)  # type: ignore[assignment]

    def clip(self, number: int, take: int) -> Source:
        return SimulatedStroll(person=number, take=take, seed=self.seed)
