"""Wide tables from programs that write other columns before the cells, or features in lines."""

import re
from dataclasses import replace

from ...errors import Option
from .grid import Grid
from .options import Options

_NAMES_FEATURES = re.compile(
    r"#? ?(otu|asv|feature)([ _]?id)?|clade_name|# ?(gene family|pathway)", re.IGNORECASE
)
#: What some programs write before the cells: the column of labels, the other columns, of which the first two
#: tell the program, and whether the lines are features.
_PREAMBLES = (
    ("IID", "PAT,MAT,FID,SEX,PHENOTYPE", False),  # PLINK's .raw
    ("SNP", "(C)M,COUNTED,CHR,POS,ALT", True),  # PLINK's .traw
    ("Group", "label,numOtus", False),  # mothur
    (
        "Gene",  # Roary and Panaroo
        "Non-unique Gene name,Annotation,No. isolates,No. sequences,Avg sequences per isolate,"
        "Genome Fragment,Order within Fragment,Accessory Fragment,Accessory Order with Fragment,QC,"
        "Min group size nuc,Max group size nuc,Avg group size nuc",
        True,
    ),
)


def with_known_columns(grid: Grid, options: Options) -> Options:
    """Take what a known program writes before the cells for metadata, unless the options say what it is."""
    has_features = bool(_NAMES_FEATURES.fullmatch(grid.names[0]))
    for label, listing, lists_attributes in _PREAMBLES:
        if label in grid.names and set(listing.split(",")[:2]) <= set(grid.names):
            has_features = lists_attributes
            taken = {*options.set_aside, *options.label_names, *options.columns}
            free = [name for name in grid.names if name in (label, *listing.split(",")) and name not in taken]
            if options.row_labels is not False and not options.label_names and free:
                is_chosen = options.row_labels is None and label in free
                options = replace(options, row_labels=(free.pop(free.index(label) if is_chosen else 0),))
            options = replace(options, metadata=(*options.metadata, *free * (not options.columns)))
    if has_features and options.transpose is None:
        grid.cells.doubt(
            "The header {!r} suggests that the lines are features and the columns samples. For the samples "
            "as observations, set {transpose}; to keep it as it is, {}.",
            grid.names[0],
            Option("transpose", False),
            transpose=True,
        )
    return options
