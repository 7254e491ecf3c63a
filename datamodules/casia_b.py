"""EV-CASIA-B as GaitSpike made it: CASIA-B (Yu et al., 2006) turned into events."""

from dataclasses import dataclass, field, replace
from itertools import product

from datamodules.base import OnDisk
from datamodules.catalogue import Entry, Splits, labels_of, walk_groups
from datamodules.classification import IdentityDataModule
from datamodules.errors import require
from datamodules.events import files
from datamodules.events.casia import find_sequences, missing_sequences
from datamodules.events.presets import CASIA_B
from datamodules.events.raw import ReadOptions
from datamodules.events.sources import FileSource, Source
from datamodules.preprocessing import GaitPreprocessing

TRAINING_WALKS = set(product(["nm"], range(1, 5)))
LAST_TRAINING_SUBJECT = 74

_ADVICE = (
    "; --data.root should hold CASIA-B's videos (001-nm-01-090.avi), its silhouettes "
    "(001/nm-01/090/*.png) or events converted from them. The Institute of Automation "
    "of the Chinese Academy of Sciences distributes it"
)


@dataclass(kw_only=True, eq=False)
class CasiaB(IdentityDataModule, OnDisk):
    """nm-01 to nm-04 train. The other walks test, by condition and view."""

    root: str = "data/CASIA-B"
    """A folder of the videos, the silhouettes, or events that convert or vid2e made of them."""
    preprocessing: GaitPreprocessing = field(
        default_factory=lambda: GaitPreprocessing(frame_size=(120, 160))
    )
    val_fraction: float = 0.05
    """The share of each person's training walks held out for validation."""
    contrast: float = 0.2
    """The step in log intensity for which video gives one event."""

    def read_options(self) -> ReadOptions:
        return ReadOptions(contrast=self.contrast)

    def catalogue(self) -> list[Entry]:
        sequences = find_sequences(files.existing_folder(self.root, _ADVICE))
        require(sequences, f"{self.root} holds no CASIA-B sequences{_ADVICE}")
        self.skipped += [f"{sequence}: missing" for sequence in missing_sequences(sequences)]
        options = replace(CASIA_B, contrast=self.contrast)
        return [
            Entry(
                FileSource(path, options),
                sequence.subject,
                "train" if (sequence.condition, sequence.take) in TRAINING_WALKS else "test",
                groups=walk_groups(sequence.condition, sequence.view),
            )
            for sequence, path in sequences.items()
        ]

    def on_blank(self, source: Source) -> None:
        self.skipped.append(f"{source.name}: blank")

    def select(self, entries: list[Entry]) -> list[Entry]:
        trained = {entry.label for entry in entries if entry.split == "train"}
        self.skipped += [
            f"{entry.source.name}: its subject has no training walk"
            for entry in entries
            if entry.label not in trained
        ]
        return [entry for entry in entries if entry.label in trained]


@dataclass(kw_only=True, eq=False)
class CasiaBUnseen(CasiaB):
    """Subjects 001-074 train on all their walks. For the others, nm-01 to nm-04 are the gallery."""

    def new_people(self, entries: list[Entry]) -> list[str]:
        if self.novel_classes or self.held_out_people or self.folds:
            return super().new_people(entries)
        later = [label for label in labels_of(entries) if int(label) > LAST_TRAINING_SUBJECT]
        require(later, f"{self.root} holds none of the subjects 075-124, who test")
        return later

    def split(self, entries: list[Entry]) -> Splits:
        novel = self.named_novel_classes(entries)
        return super().split(
            [entry if entry.label in novel else replace(entry, split="train") for entry in entries]
        )
