"""Simulated recordings, as sources for the store. Each is fixed by its fields."""

import hashlib
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path

import numpy as np

from datamodules.events.recording import Array, Recording
from datamodules.simulator.actions import STYLE, TAKE, act, in_own_way, invent_action
from datamodules.simulator.body import Person
from datamodules.simulator.camera import SENSOR_SIDE, Camera, Scene, film
from datamodules.simulator.clothes import Outfit, dress
from datamodules.simulator.gestures import GESTURES, invent, perform
from datamodules.simulator.sensor import record
from datamodules.simulator.walking import in_a_mood, walk

USUAL_OUTFIT, BAGS = 0.6, 0.08  # shares of the strolls


@dataclass(frozen=True, kw_only=True)
class _Clip:
    person: int
    take: int = 0
    seed: int = 0

    @property
    def path(self) -> None:
        return None

    def part(self) -> str:
        return repr(self)

    def settings(self) -> str:
        return _code_digest()

    def _start(self) -> tuple[Person, np.random.Generator]:
        return Person.numbered(self.person, self.seed), _seeded(repr(self))

    def _about(self, *subject: object) -> np.random.Generator:
        """The same draws in every clip of this seed that asks about this subject."""
        return _seeded(repr((self.seed, *subject)))


@dataclass(frozen=True, kw_only=True)
class SimulatedGesture(_Clip):
    """A person from the waist up, roughly facing the camera.

    ``gesture`` is a name among `GESTURES`, or the number of one that ``seed`` invents.
    """

    seconds: float = 1.0
    gesture: str | int

    @property
    def name(self) -> str:
        return f"simulated {self.gesture} by person {self.person}, take {self.take}"

    def read(self) -> Recording:
        (person, rng), times = self._start(), _frame_times(self.seconds, fps=60)
        gesture = (
            GESTURES[self.gesture]
            if isinstance(self.gesture, str)
            else invent(self.gesture, self.seed)
        )
        body = dress(person, perform(gesture, person, times, rng), Outfit.drawn(rng))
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

    seconds: float = 2.0
    view: int = 90
    condition: str = "nm"

    @property
    def name(self) -> str:
        return (
            f"simulated walk {self.condition}-{self.take} by person {self.person} at {self.view}°"
        )

    def read(self) -> Recording:
        (person, rng), times = self._start(), _frame_times(self.seconds, fps=40)
        pose = walk(person, times, rng)
        outfit = Outfit.drawn(rng, bag=self.condition == "bg", coat=self.condition == "cl")
        body = dress(person, pose, outfit)
        camera = Camera(
            rng.uniform(4.0, 4.4),
            rng.uniform(0.7, 1.2),
            rng.uniform(-0.4, 0.4),
            self.view + rng.uniform(-5, 5),
        )
        return record(times, film(body, camera, rng), rng)


@dataclass(frozen=True, kw_only=True)
class SimulatedAction(_Clip):
    """An invented action in the person's own style, filmed anywhere."""

    action: int

    @property
    def name(self) -> str:
        return f"simulated action {self.action} by person {self.person}, take {self.take}"

    def read(self) -> Recording:
        person, rng = self._start()
        person = person.in_detail(self._about("person", self.person))
        action = invent_action(self._about("action", self.action))
        action = in_own_way(action, STYLE, self._about("style", self.action, self.person))
        take = in_own_way(action, TAKE, rng)
        times, pose = act(take, person, int(rng.choice([15, 20, 30])), rng)
        shown = person.height * (
            rng.uniform(1.2, 1.6) if action.from_afar else rng.uniform(0.65, 1.0)
        )
        height = 1.22 * person.height - shown / 2 if action.from_afar else 0.76 * person.height
        distance = rng.uniform(2, 4)
        camera = Camera(
            distance,
            height + rng.normal(0, 0.05) * shown,
            rng.normal(0, 0.06) * shown,
            rng.normal(0, 9),
            SENSOR_SIDE * distance / shown,
        )
        # In a flat silhouette, a hand in front of the body would not show.
        scene = partial(Scene.silhouette, flat_share=0) if rng.random() < 0.45 else Scene.room
        body = dress(person, pose, Outfit.of_any_cut(rng))
        return record(times, film(body, camera, rng, scene), rng)


@dataclass(frozen=True, kw_only=True)
class SimulatedStroll(_Clip):
    """A walk in any direction, near or far, mostly in the person's usual clothes."""

    seconds: float = 1.8

    @property
    def name(self) -> str:
        return f"simulated stroll {self.take} by person {self.person}"

    def read(self) -> Recording:
        (person, rng), times = self._start(), _frame_times(self.seconds, fps=25)
        person = in_a_mood(person.in_detail(self._about("person", self.person)), rng)
        wardrobe = self._about("outfit", self.person) if rng.random() < USUAL_OUTFIT else rng
        outfit = replace(
            Outfit.of_any_cut(wardrobe), bag=Outfit.drawn(rng, rng.random() < BAGS).bag
        )
        # Most cameras are put where people walk across the picture.
        view = (
            rng.uniform(0, 360) if rng.random() < 0.5 else rng.choice([90, 270]) + rng.normal(0, 20)
        )
        distance, height = rng.uniform(4, 12), rng.uniform(0.8, 2.2)
        pitch = np.degrees(np.arctan2(height - rng.normal(0.9, 0.1), distance))
        focal = rng.uniform(38, 100) * distance / 1.75
        camera = Camera(
            distance, height, rng.normal(0, 0.3), view, focal, pitch, rng.normal(0, 1.2)
        )
        body = dress(person, walk(person, times, rng), outfit)
        scenes = partial(Scene.silhouette, flat_share=0.7), Scene.room, Scene.with_shadow
        return record(times, film(body, camera, rng, scenes[rng.integers(3)]), rng)


def _frame_times(seconds: float, fps: int) -> Array:
    return np.arange(round(seconds * fps) + 1) / fps


def _seeded(text: str) -> np.random.Generator:
    return np.random.default_rng(list(hashlib.sha256(text.encode()).digest()))


@cache
def _code_digest() -> str:
    """The simulator is the source of these clips, so a change to it must rebuild their store."""
    code = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
    return hashlib.sha256(code).hexdigest()
