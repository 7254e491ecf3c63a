"""Simulated recordings, as sources for the store. Each is fixed by its fields."""

import hashlib
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np

from datamodules.events.recording import Array, Recording
from datamodules.simulator.body import Person, dress
from datamodules.simulator.camera import Camera, film
from datamodules.simulator.gestures import GESTURES, invent, perform
from datamodules.simulator.sensor import record
from datamodules.simulator.walking import walk


@dataclass(frozen=True, kw_only=True)
class _Clip:
    person: int
    take: int = 0
    seed: int = 0
    seconds: float

    @property
    def path(self) -> None:
        return None

    def part(self) -> str:
        return repr(self)

    def settings(self) -> str:
        return _code_digest()

    def _start(self, fps: int) -> tuple[Person, Array, np.random.Generator]:
        rng = np.random.default_rng(list(hashlib.sha256(repr(self).encode()).digest()))
        return (
            Person.numbered(self.person, self.seed),
            np.arange(round(self.seconds * fps) + 1) / fps,
            rng,
        )


@dataclass(frozen=True, kw_only=True)
class SimulatedGesture(_Clip):
    """A person from the waist up, roughly facing the camera.

    ``gesture`` is a name among `GESTURES`, or the number of one that ``seed`` invents.
    """

    gesture: str | int
    seconds: float = 1.0

    @property
    def name(self) -> str:
        return f"simulated {self.gesture} by person {self.person}, take {self.take}"

    def read(self) -> Recording:
        person, times, rng = self._start(fps=60)
        gesture = (
            GESTURES[self.gesture]
            if isinstance(self.gesture, str)
            else invent(self.gesture, self.seed)
        )
        body = dress(person, perform(gesture, person, times, rng), rng)
        camera = Camera(
            rng.uniform(2.2, 3.2),
            0.74 * person.height + rng.uniform(-0.25, 0.25),
            rng.uniform(-0.4, 0.4),
            rng.uniform(-15, 15),
        )
        return record(times, film(body, camera, rng), rng)


@dataclass(frozen=True, kw_only=True)
class SimulatedWalk(_Clip):
    """A walk past at ``view`` degrees: normally (nm), with a bag (bg) or in a coat (cl)."""

    view: int = 90
    condition: str = "nm"
    seconds: float = 2.0

    @property
    def name(self) -> str:
        return (
            f"simulated walk {self.condition}-{self.take} by person {self.person} at {self.view}°"
        )

    def read(self) -> Recording:
        person, times, rng = self._start(fps=40)
        body = dress(
            person,
            walk(person, times, rng),
            rng,
            bag=self.condition == "bg",
            coat=self.condition == "cl",
        )
        camera = Camera(
            rng.uniform(4.0, 4.4),
            rng.uniform(0.7, 1.2),
            rng.uniform(-0.4, 0.4),
            self.view + rng.uniform(-5, 5),
        )
        return record(times, film(body, camera, rng), rng)


@cache
def _code_digest() -> str:
    """The simulator is the source of these clips, so a change to it must rebuild their store."""
    code = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
    return hashlib.sha256(code).hexdigest()
