"""All of an evaluation's figures, gathered."""

from collections.abc import Mapping

from . import measures
from .measures import Figures
from .trial import Trial


def summarise(
    ranked: Trial, kept: Trial, thresholds: Mapping[str, float], beta: float = 1.0
) -> Figures:
    """`ranked` holds detections of every confidence, and `kept` those that a user would get."""
    outcome = kept.match()
    counts, precisions = measures.counts(kept, outcome), measures.average_precisions(ranked)
    by_class = {
        name: {
            "ap50": precisions[kind],
            "threshold": thresholds.get(name),
            **measures.count_figures(*counts[kind], beta),  # type: ignore[call-arg]
            "background": measures.background_figures(kept, outcome, kind),
        }
        for kind, name in enumerate(kept.classes)
        if any(name in scene.classes for scene in kept.scenes)
    }
    return {
        "scenes": len(kept.scenes),
        "map50": measures.mean(precisions),
        **measures.count_figures(*counts.sum(0), beta),  # type: ignore[call-arg]
        "classes": by_class,
    }


def shape_figures(ranked: Trial, kept: Trial, beta: float) -> Figures:
    """The measures that need labels with an extent, and those that need outlines on both sides."""
    kinds = {scene.kind for scene in ranked.scenes}
    if "point" in kinds:
        return {}
    figures = {
        "ap50_by_size": measures.paper_size_figures(ranked),
        "coco": measures.coco_figures(ranked),
    }
    if kinds == {"outline"} and ranked.found.outlines is not None:
        counts = measures.counts(kept, kept.match(pairs=kept.outline_pairs()))
        figures["mask"] = measures.coco_figures(ranked, outlines=True) | {
            "classes": {
                name: measures.count_figures(*row, beta)  # type: ignore[call-arg]
                for name, row in zip(kept.classes, counts, strict=True)
                if row.any()
            }
        }
    return figures
