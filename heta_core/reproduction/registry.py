"""Registry of the papers that `heta reproduce` supports, keyed by name."""

from heta_core.reproduction.attention_paper import EDGE_ATTENTION
from heta_core.reproduction.heta_paper import HETA

PAPERS = {paper.name: paper for paper in (HETA, EDGE_ATTENTION)}
