"""Runs the training loop on prepared ground, validating through the one pipeline."""

from collections.abc import Sequence
from dataclasses import replace
from statistics import median

import cv2
import numpy as np
import torch

from mrff_geo_models.card import Card
from mrff_geo_models.loop import History, Trainer
from mrff_geo_models.network import Network
from mrff_geo_models.schedule import Schedule
from mrff_geo_models.spread import spread_needed, spread_scores

from ..cores import usable_cores
from ..engines.choose import torch_device
from ..engines.cuda import TorchEngine
from ..errors import TrainingError
from ..evaluation.measures import average_precisions
from ..evaluation.predict import Predictions
from ..messages import log, progress_bar
from ..model import Model
from ..settings import Cutting
from .design import start_network
from .finish import finish
from .folder import ModelFolder
from .pictures import draw_history
from .prepare import prepare
from .split import Pair, limited
from .thresholds import choose_thresholds

_STEPS_A_SECOND = 2
_PIXELS_A_STEP = 10_000  # of validation, which so takes a few hundredths of the run


def fit(
    card: Card,
    parent: Model | None,
    training: Sequence[Pair],
    validation: Sequence[Pair],
    schedule: Schedule,
    folder: ModelFolder,
    device: str,
    progress: bool,
) -> Card:
    where = torch_device(device)
    on_gpu = where.type == "cuda"
    torch.set_num_threads(min(torch.get_num_threads(), usable_cores()))
    cv2.setNumThreads(0)  # its threads would only fight torch's
    pixels = max(8e6, (schedule.steps or schedule.seconds * _STEPS_A_SECOND) * _PIXELS_A_STEP)
    watched = limited(validation, max(8e6, pixels / 3))

    def predict(network: Network) -> Predictions:
        engine, cutting = TorchEngine(network, where), Cutting(single_pass=True)
        return Predictions(watched, card, engine, cutting, card.training["point_size"], floor=0.05)

    def validate(network: Network) -> float:
        trial = predict(network).trial(0.05, "best")
        # A class with two labels would make a plain mean jump about.
        weights = np.sqrt(np.bincount(trial.truth.classes, minlength=len(card.classes)))
        return float(
            weights @ [ap or 0 for ap in average_precisions(trial)] / max(weights.sum(), 1)
        )

    with folder.working(card) as scratch:
        grounds = prepare(training, card.classes, scratch)
        network = start_network(card, parent, grounds, schedule.seed)
        workers = min(16, usable_cores() - 1) if on_gpu else 0
        trainer = Trainer(network, grounds, schedule, folder.checkpoint, where, workers)
        if folder.resume:
            trainer.restore()
        log.info("Training on %s.", torch.cuda.get_device_name(where) if on_gpu else "the CPU")
        interrupt = None
        with progress_bar(100, "%", progress, int(100 * trainer.history.progress)) as bar:

            def report(history: History) -> None:
                score = f", validation AP50 {history.scores[-1][1]:.2f}" if history.scores else ""
                bar.set_postfix_str(f"step {history.step}{score}", refresh=False)
                bar.update(int(100 * history.progress) - bar.n)

            try:
                trainer.run(validate, report)
            except torch.OutOfMemoryError as error:
                raise TrainingError(
                    f"A batch of {schedule.batch} crops does not fit in the GPU's memory; lower "
                    "--batch, or use --device cpu."
                ) from error
            except KeyboardInterrupt as error:
                interrupt = error
                log.info("Stopped. Saving the best model so far; --resume goes on from here.")
                trainer.save()
                trainer.judge(validate)
        history = trainer.history
        facts = {
            "steps": history.step,
            "kept_step": history.best_step,
            "crops": history.crops,
            "minutes": round(history.seconds / 60, 2),
            "loading_share": round(history.loading_seconds / max(history.seconds, 1e-9), 3),
        }
        log.info("Exporting and checking the model.")
        # The paper's score is a product of two, and `dissolve` is meant to keep faint ground.
        if not trainer.best.design.paper_head and card.merge != "dissolve":
            level = median(choose_thresholds(predict(trainer.best)).values())
            facts["score_spread"] = spread_needed(level)
            spread_scores(trainer.best, facts["score_spread"])
        made = scratch / "model"
        card = replace(card, training=card.training | facts)
        card = finish(trainer.best, card, grounds, training, limited(validation, 3 * pixels), made)
        draw_history(history, made / "curves.png")
        folder.publish(made, finished=interrupt is None)
    if interrupt:
        raise interrupt
    return card
