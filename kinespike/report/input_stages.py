"""What the preprocessing makes of a recording, stage by stage."""

from datamodules.clip_set import ClipSet
from datamodules.transforms import ToDirections
from kinespike.report.drawing import count_frames, filmstrips
from kinespike.report.parts import Chart


def input_stages(clips: ClipSet) -> Chart:
    """Figs. 2 and 4 of the two papers, for the first test clip."""
    preprocessing, recording = clips.preprocessing, clips.store[clips.rows[0]]
    window, stages = preprocessing.select(recording), preprocessing.stages()
    strips = {"events": count_frames(window, clips.time_bins)}
    for count in range(1, len(stages) + 1):
        strips[f"+ {stages[count - 1].replace('_', ' ')}"] = preprocessing.without(*stages[count:])(
            recording, clips.time_bins
        )
    strips = strips if stages else {**strips, "frames": preprocessing(recording, clips.time_bins)}
    return Chart(
        "The input at each stage",
        filmstrips(strips),
        f"{clips.entries[0].source.name}. ON is red and OFF is blue."
        + " Directions of motion are hues: right is red, and left is cyan."
        * preprocessing.uses(ToDirections),
        private=True,
    )
