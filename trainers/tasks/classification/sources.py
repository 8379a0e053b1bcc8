"""Where a classifier comes from: the table of architectures, or the user."""

from pathlib import Path
from typing import Any

import keras

from nin_keras import Classifier
from nin_keras.data import Dataset
from nin_keras.files import atomic_path
from nin_keras.models.backbones import Stage
from nin_keras.models.build import rebuilt
from nin_keras.models.model_file import load_model
from nin_keras.models.precision import copy_of
from nin_keras.models.restore import stored_network
from nin_keras.models.unknown import with_unknown
from trainers.options.config_file import START
from trainers.options.recipe import Recipe
from trainers.options.run import RunOptions
from trainers.runs.folder import RunFolder
from trainers.runs.plan import Plan
from trainers.tasks.classification import own_model
from trainers.tasks.classification.planning import own_model_recipe, resolve_recipe
from trainers.tasks.networks import architecture, build_network
from trainers.tasks.pretrained import starting_weights


class BuiltInSource:
    """A network of the table, perhaps with starting weights."""

    def __init__(self, options: RunOptions, dataset: Dataset) -> None:
        self._options, self._labels = options, dataset.labels
        stored = stored_network(options.weights) if options.weights else None
        self.had_unknown = bool(stored and stored.has_unknown)

    def recipe(self, options: RunOptions, **facts: Any) -> Recipe:
        return resolve_recipe(options, **facts)

    def inputs(self) -> dict[str, Any]:
        """Returns what else decides the result."""
        return {}

    def usual_precision(self, fastest: str) -> str:
        return fastest

    def build(self, plan: Plan) -> tuple[Classifier, list[Stage]]:
        model = build_network(plan.recipe, self._labels, starting_weights(self._options, plan))
        return model, list(architecture(plan.recipe.arch).stages)

    def config(self, config: dict[str, Any], folder: RunFolder) -> dict[str, Any]:
        return config

    def in_float32(self, trained: Classifier) -> Classifier:
        """Returns a copy that is free of the strategy."""
        return rebuilt(trained, batch_norm=bool(trained.builder_arguments["batch_norm"]))

    def reopen(self, path: Path) -> keras.Model:
        return load_model(path)


class OwnSource:
    """The user's own network, with its starting weights. It has `BuiltInSource`'s methods."""

    def __init__(self, options: RunOptions, dataset: Dataset) -> None:
        self._precision = options.precision
        self._start, self.had_unknown = own_model.open_own_model(options, dataset)

    def recipe(self, options: RunOptions, **facts: Any) -> Recipe:
        return own_model_recipe(options, self._start, **facts)

    def inputs(self) -> dict[str, Any]:
        return {"model": own_model.model_setting(self._start)}

    def usual_precision(self, fastest: str) -> str:
        return own_model.own_precision(self._start)

    def build(self, plan: Plan) -> tuple[Classifier, list[Stage]]:
        model = own_model.in_precision(self._start, self._precision)
        return model, [Stage(each.name, each.name, 1) for each in model.layers if each.weights]

    def config(self, config: dict[str, Any], folder: RunFolder) -> dict[str, Any]:
        if not isinstance(config["model"], Path):
            config["model"] = folder.path / START
            with atomic_path(config["model"]) as scratch:
                self._start.save(scratch)
            config.pop("input_range", None)  # it is inside that file
        return config

    def in_float32(self, trained: Classifier) -> Classifier:
        # From the start, since `frozen_stage` is for this run only.
        model = copy_of(self._start, float32=True)
        model.set_weights(trained.get_weights())
        return model

    def reopen(self, path: Path) -> keras.Model:
        # Its layers may be the user's own classes, which no file can bring back.
        model = copy_of(self._start, float32=True)
        if (RunFolder(path.parent).read("run.json") or {})["settings"].get("unknown"):
            model = with_unknown(model)
        model.load_weights(path)
        return model
