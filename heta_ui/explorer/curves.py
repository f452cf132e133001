"""Response curves: the victims' mean F1 drop as one setting moves and the others are held."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial

from heta_core.attacks.base import Attack
from heta_core.attacks.injection.heta.spec import Heta
from heta_core.attacks.run import run_attack
from heta_core.evaluation.evaluate import METRICS, score_models
from heta_core.explain.replay import Replay
from heta_core.graph import Graph
from heta_core.progress import Progress
from heta_core.store.cache import is_cached, load_or_compute, make_owner_key
from heta_core.store.entry import Entry
from heta_core.studies.f1_drop import select_reported_rows
from heta_core.studies.setting_axes import MU_AXIS_PREFIX
from heta_ui.explorer.sliders import Slider, apply_slider_value

CACHE_NAMESPACE = "mean drops"
NUM_CURVE_SEEDS = 3

CurvePoint = tuple[str, float, int]
"""A slider's name, its value, and the offset of the attack seed."""


@dataclass(frozen=True)
class ResponseCurves:
    """The response curves of all sliders, complete or in progress.

    Attributes:
        breakpoints: Slider name → the stops at which HeTa's schedule differs from the previous one.
        num_runs: The number of (slider, value, seed) combinations in the complete curves.
        drops: Point → metric → the victims' mean F1 drop, from 0 to 1.
    """

    breakpoints: dict[str, list[float]]
    num_runs: int
    drops: dict[CurvePoint, dict[str, float]] = field(default_factory=dict)


def count_curve_runs(sliders: Sequence[Slider]) -> int:
    """Count the attacks that the curves need, if none is cached or shares a schedule.

    Args:
        sliders: The sliders.

    Returns:
        The number of curve points times `NUM_CURVE_SEEDS`.
    """
    return NUM_CURVE_SEEDS * sum(len(slider.curve_values) for slider in sliders)


def find_schedule_breakpoints(
    spec: Heta, graph: Graph, learned_mu: Sequence[float], slider: Slider, progress: Progress
) -> list[float]:
    """Find the stops of a slider at which the sequence of attacked relations changes.

    Args:
        spec: The current settings.
        graph: The clean graph.
        learned_mu: The surrogate's relation weights.
        slider: The slider of β or of one relation's μ.
        progress: Called before each stop, so that the search can be cancelled.

    Returns:
        The stops whose schedule differs from that of the preceding stop.
    """
    breakpoints = []
    previous_schedule = None
    for stop in slider.stops:
        progress(0, "Computing schedules")
        variant = apply_slider_value(spec, graph, learned_mu, slider.name, stop)
        assert isinstance(variant, Heta)
        schedule = variant.compute_relation_schedule(graph, learned_mu).argmax(1).tolist()
        if previous_schedule not in (None, schedule):
            breakpoints.append(stop)
        previous_schedule = schedule
    return breakpoints


def iter_response_curves(
    replay: Replay,
    learned_mu: Sequence[float] | None,
    sliders: Sequence[Slider],
    progress: Progress,
) -> Iterator[ResponseCurves]:
    """Compute the curves, one attack at a time: all points for one seed, then the next seed.

    Only the attack's own seed varies, so the first seed's curves pass through the current result.

    Args:
        replay: The current attack and its victims.
        learned_mu: The surrogate's relation weights, or `None` for an attack other than HeTa.
        sliders: The sliders of the current attack.
        progress: Called with the completed fraction and a status text.

    Yields:
        The curves with all cached points, and again after each further point.
    """
    spec = replay.run.spec
    graph = replay.graph
    models = list(replay.models.values())
    breakpoints = {
        slider.name: find_schedule_breakpoints(spec, graph, learned_mu, slider, progress)
        for slider in sliders
        if isinstance(spec, Heta)
        and learned_mu is not None
        and (slider.name == "beta" or slider.name.startswith(MU_AXIS_PREFIX))
    }
    variants = {}
    for offset in range(NUM_CURVE_SEEDS):
        for slider in sliders:
            for value in slider.curve_values:
                variant = apply_slider_value(spec, graph, learned_mu, slider.name, value)
                seed = (spec.seed + offset) % 2**32
                variants[slider.name, value, offset] = variant.replace_settings(seed=seed)
    model_digests = [model.digest for model in models]

    device = str(replay.device)
    cache_keys = {}
    for point, variant in variants.items():
        progress(0, "Computing response curves")
        settings = variant.resolve_cache_key(graph, device, progress)
        cache_keys[point] = make_owner_key([graph.digest, variant.method, settings, model_digests])

    def compute_mean_drops(variant: Attack) -> Entry:
        progress(0, "Computing response curves")
        # The runs of one set of curves can take a gigabyte, which would evict trained models.
        run = run_attack(graph, variant, device, progress, should_store=False)
        table = score_models(run, models, models, progress)
        return Entry({name: select_reported_rows(table, name)["drop"].mean() for name in METRICS})

    def load_mean_drops(point: CurvePoint) -> dict[str, float]:
        return load_or_compute(
            CACHE_NAMESPACE,
            cache_keys[point],
            partial(compute_mean_drops, variants[point]),
            progress,
            uses_user_code=any(model.version for model in models),
        ).meta

    drops = {
        point: load_mean_drops(point)
        for point, key in cache_keys.items()
        if is_cached(CACHE_NAMESPACE, key)
    }
    yield ResponseCurves(breakpoints, len(variants), dict(drops))
    for point in variants:
        if point not in drops:
            drops[point] = load_mean_drops(point)
            yield ResponseCurves(breakpoints, len(variants), dict(drops))
