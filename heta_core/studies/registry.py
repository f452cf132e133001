"""The registry of studies (experiments repeated over seeds), and `study`, which runs one."""

from collections.abc import Sequence
from typing import Any, cast

from heta_core.evaluation.chance import emit_check_warnings
from heta_core.graph import Graph
from heta_core.ops.device import DeviceChoice
from heta_core.progress import Progress, ignore_progress
from heta_core.spec import get_registry_entry
from heta_core.studies.ablation import Ablation, HetaAblation
from heta_core.studies.adaptation import Adaptation
from heta_core.studies.attack_comparison import AttackComparison
from heta_core.studies.attention import Similarity
from heta_core.studies.audit.study import Audit
from heta_core.studies.base import Study, StudyResult
from heta_core.studies.certificate import CertificateCurve
from heta_core.studies.defences import Defences
from heta_core.studies.detectability import Detectability
from heta_core.studies.leave_one_out import LeaveOneOut
from heta_core.studies.misclassification_by_degree import MisclassificationByDegree
from heta_core.studies.relation_drop import RelationDrop
from heta_core.studies.response import MuResponse, ResponseMap
from heta_core.studies.results_table.study import ResultsTable
from heta_core.studies.sensitivity import (
    AttentionWeightSensitivity,
    BetaSensitivity,
    DegreeSensitivity,
    SampleCountSensitivity,
    TrainFractionSensitivity,
)
from heta_core.studies.threat_models import ThreatModels
from heta_core.studies.transfer import Transfer, TransferSimilarity

_STUDY_CLASSES: tuple[type[Study], ...] = (
    AttackComparison,
    ResultsTable,
    RelationDrop,
    DegreeSensitivity,
    BetaSensitivity,
    MuResponse,
    ResponseMap,
    TrainFractionSensitivity,
    HetaAblation,
    ThreatModels,
    MisclassificationByDegree,
    Adaptation,
    Transfer,
    SampleCountSensitivity,
    AttentionWeightSensitivity,
    Ablation,
    Similarity,
    TransferSimilarity,
    LeaveOneOut,
    Detectability,
    Defences,
    CertificateCurve,
    Audit,
)
STUDIES = {study_class.name: study_class for study_class in _STUDY_CLASSES}


def study(
    graph: Graph | Sequence[Graph | str],
    name: str,
    *,
    device: DeviceChoice = None,
    progress: Progress = ignore_progress,
    **settings: Any,
) -> StudyResult:
    """Run the registered multi-seed experiment (`Study`) called `name` on `graph`.

    Its models and attacks are cached, so an interrupted study resumes. It issues a `ChanceWarning`
    if a victim is at chance on the clean graph.

    Args:
        graph: The clean graph. "results-table" also takes a list of graphs and dataset names.
        name: A key of `STUDIES`, such as "ablation".
        device: The compute device. None selects the default.
        progress: Called with the completed fraction and a status text.
        **settings: The study's settings. Studies that run attacks forward the others to them.

    Returns:
        The complete result, with its `table`, `summary` and `flags`.

    Raises:
        SettingError: If `name` is unknown, or a setting is invalid or infeasible on `graph`.
    """
    *_, result = get_registry_entry("study", name, STUDIES)(**settings).iter_results(
        cast(Graph, graph), device, progress
    )
    emit_check_warnings(result.flags)
    return result
