"""Training of several models on one graph, concurrently if CPUs are idle."""

from collections.abc import Callable, Generator, Sequence
from functools import partial

import torch

from heta_core.graph import Graph
from heta_core.models.concurrency import count_model_threads, iter_task_results
from heta_core.models.model_training import train
from heta_core.models.registry import get_architecture
from heta_core.models.trained_model import ModelSpec, TrainedModel
from heta_core.progress import Progress

# Training times relative to RGCN's, on ACM. Other architectures count as 1.
RELATIVE_TRAINING_TIMES = {"mlp": 0.2, "han": 3.4, "simplehgn": 4.3, "hgt": 4.4}


def schedule_trainings(specs: Sequence[ModelSpec], thread_count: int) -> list[ModelSpec]:
    """Order trainings so that the first one ends early, and concurrent ones end together.

    Args:
        specs: The models' names and seeds.
        thread_count: The number of threads that train.

    Returns:
        The distinct specs. For one thread, the shortest first. Otherwise the longest, the shortest,
        and then the rest from the longest.
    """
    ascending = sorted(
        dict.fromkeys(specs),
        key=lambda spec: RELATIVE_TRAINING_TIMES.get(get_architecture(spec.model), 1),
    )
    if thread_count == 1 or len(ascending) < 2:
        return ascending
    shortest, *others, longest = ascending
    return [longest, shortest, *reversed(others)]


def make_training_task(
    graph: Graph, spec: ModelSpec, device: torch.device
) -> Callable[[Progress], TrainedModel]:
    """Bind `train` to its arguments, for `iter_task_results`.

    Args:
        graph: The training graph.
        spec: The model's name and seed.
        device: The device to train on.

    Returns:
        A function of the progress callback.
    """
    train_model = partial(train, graph, spec.model, seed=spec.seed, device=device)
    return lambda progress: train_model(progress=progress)


def iter_trained_models(
    graph: Graph, specs: Sequence[ModelSpec], device: torch.device, progress: Progress
) -> Generator[tuple[ModelSpec, TrainedModel]]:
    """Train or load several models, and yield each when it is ready.

    Args:
        graph: The training graph.
        specs: The models' canonical names and their seeds.
        device: The device to train on.
        progress: Called with the completed fraction and a status text.

    Yields:
        Each distinct spec with its model, in order of completion.
    """
    thread_count = count_model_threads(graph, [spec.model for spec in specs], device)
    schedule = schedule_trainings(specs, thread_count)
    tasks = [make_training_task(graph, spec, device) for spec in schedule]
    for index, model in iter_task_results(tasks, thread_count, progress):
        yield schedule[index], model
