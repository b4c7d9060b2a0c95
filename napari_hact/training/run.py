"""One training run, from a dataset to a model folder and its report.

The steps know nothing of cancelling, except that their progress callback may raise. What a cancel
means is decided here: the first one cuts the remaining steps short, so that the user still gets a
model, and a second one ends the run.
"""

import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import numpy as np

from napari_hact.models.classifier import Classifier
from napari_hact.models.model import Model, load_model
from napari_hact.runtime.errors import CancelledError, InputError
from napari_hact.runtime.progress import Progress, part, silent
from napari_hact.runtime.weights import load_weights
from napari_hact.runtime.workers import started
from napari_hact.spec.card import ModelCard
from napari_hact.spec.folder import write_card
from napari_hact.training.cache import trim_cache
from napari_hact.training.config import RunConfig, base_model, configure
from napari_hact.training.datasets.opening import open_dataset
from napari_hact.training.datasets.tasks import choose_task
from napari_hact.training.evaluation.corrections import Corrections
from napari_hact.training.evaluation.predictions import (
    evaluate_corrections,
    evaluate_prepared,
    evaluate_start,
    is_overruled,
    predictions,
)
from napari_hact.training.evaluation.report import card_scores, write_report, write_splits
from napari_hact.training.evaluation.results import Evaluation, Training
from napari_hact.training.features.encoding import (
    Encoding,
    Example,
    plain_examples,
    training_examples,
)
from napari_hact.training.fit.calibration import calibrate, keeps_calibration, starting_trust
from napari_hact.training.fit.classifier import (
    learns_foci,
    starting_classifier,
    train_classifier,
    validation_examples,
    with_replay,
)
from napari_hact.training.fit.corrections import classifier_to_correct, fit_corrections
from napari_hact.training.fit.encoder import fine_tune, starting_encoder, store_encoder
from napari_hact.training.fit.loop import Hooks
from napari_hact.training.fit.patterns import keeping_patterns, set_pattern_heads
from napari_hact.training.fit.schedules import (
    begin_fit,
    classifier_schedule,
    effort_for,
    expected_seconds,
    n_copies,
)
from napari_hact.training.model_folder import (
    Destination,
    describe_training_data,
    reserved,
    write_weights,
)
from napari_hact.training.monitor import GRAPHS, NETWORK, SCORING, SEGMENTING, Monitor
from napari_hact.training.options import TrainingOptions
from napari_hact.training.splits.cohort import (
    Cohort,
    Partition,
    fold_partitions,
    main_partition,
    prepare_cohort,
    require_enough,
)

_TYPICAL_MM2 = 0.3
# What is still done after a cancel.
_SHORT_CASES_PER_CLASS = 20
_SHORT_MINUTES = 0.25
_SHORT_SCORED_CASES = 40
_HELD_BACK = "It could not be learnt without harm to other answers. Check it, or train in full."
_NOT_LEARNT = "It was not learnt. Check its label, or train in full."


def run_training(data: Path, out: Path, options: TrainingOptions, monitor: Monitor) -> Training:
    with reserved(out), started(options.workers, options.scheduler) as workers:
        # Read the dataset, and settle the classes and the configuration.
        destination = Destination(out, overwrite=options.overwrite)
        dataset = open_dataset(data, options)
        patches = open_dataset(options.patches, options).cases if options.patches else []
        base = base_model(options)
        monitor.note(*dataset.notes)
        task, cases = choose_task(dataset, options, base.card.task, monitor.note)
        config = configure(options, task, base, destination.scratch, workers)
        config = keeping_patterns(config, cases, monitor.note)
        require_enough(cases, config)
        if (
            options.folds
            and config.start
            and config.fine_tunes
            and base.folder.resolve() == out.resolve()
        ):
            raise InputError("Each fold starts from this model, so write the new one elsewhere.")

        # Segment the cases, and split them by patient.
        guess = max(1, round(0.7 * len(cases)))
        later = expected_seconds(config, guess, guess * _TYPICAL_MM2)
        monitor.expect([(SEGMENTING, 0.7 * (len(cases) + len(patches))), *later])
        cohort = prepare_cohort(cases, patches, config, monitor)
        partition = main_partition(cohort, config, monitor.note)
        folds = fold_partitions(cohort, config)
        training = partition.training
        monitor.expect(expected_seconds(config, len(training), training.tissue_mm2))

        # Train and score the model, and put it in its folder.
        cancel = _Cancellation(monitor)
        build = partial(_build_model, config, destination, dataset.credit, monitor, cancel)
        tested, corrections = build(partition)
        held_out, previous = tested.as_specific_as_labels(), evaluate_start(config, cohort, tested)
        destination.publish()
        write_splits(partition, destination.report)
        write_report(held_out, destination.report)

        # Cross-validate, with a model that is made in the same way without each fold.
        shutil.rmtree(report := destination.report / "cross-validation", ignore_errors=True)
        built = (build(fold)[0] for fold in folds if not cancel.requested)
        results = [each for evaluation in built for each in evaluation.outcomes]
        folded = None
        if folds and not cancel.requested:
            folded = Evaluation(destination.name, task, results).as_specific_as_labels()
            write_report(folded, report)
        destination.clean_up()
    trim_cache()
    monitor.note(*held_out.notes)
    return Training(
        destination.folder,
        destination.report,
        held_out,
        previous,
        folded,
        monitor.notes,
        corrections,
    )


def _build_model(
    config: RunConfig,
    destination: Destination,
    credit: str,
    monitor: Monitor,
    cancel: "_Cancellation",
    partition: Partition,
) -> tuple[Evaluation, Corrections | None]:
    """Write a model as the destination's draft, and return how it answers."""
    draft, task, name = destination.empty_draft(), config.task, destination.name

    # Fine-tune the encoder.
    encoder = starting_encoder(config)
    with cancel.caught():
        fine_tune(encoder, config, partition, monitor)
    encoding = store_encoder(encoder, config, draft)
    del encoder  # From here on the stored one is used, and this one only takes up room.

    # Build graphs with its features, and train the classifier on them.
    held = config.start if keeps_calibration(config, partition) else None
    if held:
        classifier, examples = _correct(held, config, partition.training, encoding, monitor, cancel)
    else:
        examples = _build_graphs(config, partition.training, encoding, monitor, cancel)
        classifier = starting_classifier(config, examples)
        set_pattern_heads(classifier, config, encoding)
        examples = with_replay(examples, config.replay_buffer)
        _fit_classifier(classifier, examples, config, partition, encoding, monitor, cancel)
    provenance = partition.provenance()
    weights = write_weights(draft, config.segmenter.file, classifier, provenance, examples)

    # Calibrate on the validation split, with the rounded weights that users will get.
    load_weights(classifier, draft / "classifier.safetensors", config.device)
    progress = cancel.deferred(monitor.begin(SCORING))
    training, validation, test = (
        each.thinned(_SHORT_SCORED_CASES) if cancel.requested else each
        for each in (partition.training, partition.validation, partition.test)
    )
    if held:
        trust = held.card.trust
    else:
        answers = predictions(classifier, encoding, task, validation.items, part(progress, 0, 0.3))
        trust = starting_trust(config, partition, weights.encoder)
        trust = calibrate(trust, task, answers, validation, monitor.note)
    card = ModelCard(
        **dict(task),
        name=name,
        title=f"{name} ({config.architecture.title})",
        architecture=config.architecture,
        preprocessing=config.preprocessing.model_copy(update={"encoder": encoding.encoder}),
        weights=weights,
        trust=trust,
        training_data=describe_training_data(config, partition.training, credit),
        licence=config.segmenter.terms,
        scores=(),
    )
    write_card(card, draft)

    # Score the stored model on the test split, and put the scores on its card.
    model = load_model(draft, config.options.device)
    end = 0.5 if config.corrects_start else 1
    evaluation = evaluate_prepared(model, test.items, test.groups, part(progress, 0.3, end))
    scores = card_scores(evaluation.as_specific_as_labels())
    write_card(card.model_copy(update={"scores": scores}), draft)
    if not config.corrects_start:
        return evaluation, None
    why = _HELD_BACK if held and not cancel.requested else _NOT_LEARNT
    progress, aside = part(progress, end, 1), len(partition.cohort) - len(partition.training)
    return evaluation, evaluate_corrections(
        config, model, encoding, training.items, progress, unlearnt=why, n_held_out=aside
    )


def _correct(
    start: Model,
    config: RunConfig,
    training: Cohort,
    encoding: Encoding,
    monitor: Monitor,
    cancel: "_Cancellation",
) -> tuple[Classifier, list[Example]]:
    """The corrected classifier, and the examples for its replay buffer."""
    progress = cancel.deferred(monitor.begin(GRAPHS))
    examples = plain_examples(training.labelled, encoding, progress, config.workers)
    classifier = classifier_to_correct(start, examples)
    card = start.card.model_copy(update=dict(config.task))
    found = predictions(classifier, encoding, card, training.items, silent)
    # Teaching the network what the encoder overrules would only do harm.
    learnable = [
        example
        for example, case, prediction in zip(examples, training.cases, found, strict=True)
        if not is_overruled(case.label, prediction, card)
    ]
    begin = partial(begin_fit, NETWORK, config, training, monitor, start.card.weights)
    if learnable and not cancel.requested:
        with cancel.caught():
            fit_corrections(classifier.network, learnable, config, begin)
    return classifier, [*examples, *config.replay_buffer]


def _build_graphs(
    config: RunConfig,
    training: Cohort,
    encoding: Encoding,
    monitor: Monitor,
    cancel: "_Cancellation",
) -> list[Example]:
    """After a cancel, only a few cases of each class are used, once each."""
    task, progress, labels = config.task, monitor.begin(GRAPHS), training.labels
    build = partial(training_examples, progress=progress, workers=config.workers)
    if not cancel.requested:
        with cancel.caught():
            effort = effort_for(config, len(training), training.tissue_mm2)
            copies, foci = n_copies(config, len(training), effort), learns_foci(config, encoding)
            return build(training.labelled, task, encoding, copies=copies, with_foci=foci)
    few = np.hstack([np.flatnonzero(labels == n)[:_SHORT_CASES_PER_CLASS] for n in set(labels)])
    return build(training.subset(few).labelled, task, encoding, copies=1, with_foci=False)


def _fit_classifier(
    classifier: Classifier,
    examples: Sequence[Example],
    config: RunConfig,
    partition: Partition,
    encoding: Encoding,
    monitor: Monitor,
    cancel: "_Cancellation",
) -> None:
    """A network that is cancelled before half-way has learnt too little, and gets a short fit."""
    task, training, teacher = config.task, partition.training, encoding.teacher(config.task)
    fit = partial(train_classifier, classifier.network, examples, task=task, teacher=teacher)
    effort = effort_for(config, len(training), training.tissue_mm2)
    schedule = classifier_schedule(config, len(training), effort)
    hooks = begin_fit(NETWORK, config, training, monitor, encoding.encoder_hash, schedule)
    if not cancel.requested:
        with cancel.caught():
            fit(validation_examples(partition.validation, task, encoding), schedule, hooks)
    if cancel.requested and monitor.stage_done < 0.5:
        short = schedule.model_copy(update={"minutes": _SHORT_MINUTES})
        fit([], short, Hooks(monitor.begin(NETWORK)))


class _Cancellation:
    """Remembers the user's first cancel, and lets a second one end the run."""

    def __init__(self, monitor: Monitor) -> None:
        self._monitor, self.requested = monitor, False

    @contextmanager
    def caught(self) -> Iterator[None]:
        """A first cancel ends the block, and the run goes on after it."""
        try:
            yield
        except CancelledError as error:
            if self.requested:
                message = "Training was cancelled. The same command resumes it."
                raise CancelledError(message) from error
            self.requested = True
            self._monitor.expect([])
            self._monitor.note("Stopped early. The best model so far is kept.")

    def deferred(self, progress: Progress) -> Progress:
        """For a stage that a first cancel lets finish, as the model needs it."""

        def report(stage: str, fraction: float) -> None:
            with self.caught():
                progress(stage, fraction)

        return report
