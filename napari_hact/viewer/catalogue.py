"""The overlays that a user can switch on and off, in the order in which they are drawn."""

from typing import NamedTuple


class Toggle(NamedTuple):
    name: str
    key: str
    tip: str


NORMALISED = Toggle("Normalised", "Alt+9", "The image in standard stain colours.")
EVIDENCE = Toggle("Evidence", "Alt+1", "The tissue regions that speak most for the class.")
NUCLEAR_EVIDENCE = Toggle("Nuclear evidence", "Alt+2", "The nuclei that speak most for the class.")
ATTENTION = Toggle("Attention", "Alt+8", "Where MS-RGCN looked, which is not where tumour is.")
REGIONS = Toggle(
    "Tissue regions", "Alt+5", "Patches of similar colour. Click one to see its nuclei."
)
NUCLEI = Toggle("Nuclei", "Alt+3", "The outline of each nucleus.")
ASSIGNMENT = Toggle("Assignment", "Alt+7", "A line from each nucleus to its tissue region.")
CELL_GRAPH = Toggle("Cell graph", "Alt+4", "Each nucleus joined to its nearest neighbours.")
TISSUE_GRAPH = Toggle(
    "Tissue graph", "Alt+6", "Each tissue region joined to those that it touches."
)
MULTISCALE_GRAPH = Toggle("Multi-scale graph", "Alt+0", "MS-RGCN's tiles at three magnifications.")

TOGGLES = (
    NORMALISED,
    EVIDENCE,
    ATTENTION,
    NUCLEAR_EVIDENCE,
    REGIONS,
    NUCLEI,
    ASSIGNMENT,
    CELL_GRAPH,
    TISSUE_GRAPH,
    MULTISCALE_GRAPH,
)
