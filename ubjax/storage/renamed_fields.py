"""The fields of learners' states that were renamed after agent format 1 and checkpoint format 2.

Table rows, pending decisions and delayed feedback are packed in the alphabetical order of their
fields. Each new name keeps its field's position in that order, so no array needs repacking.
"""

import collections
import re

# By all the old fields of a class, since a user's state may share one name with it.
RENAMED_FIELDS = {
    ("anchor", "since", "terms", "value"): {"since": "recent_sum", "terms": "term_count"},
    ("evictions", "label", "longest_probe", "row", "size", "slot", "slots"): {"label": "hash_key"},
    ("lot", "tally", "trials"): {"lot": "random_tie_break", "tally": "statistics"},
    ("actions", "gains", "lap", "place", "tally"): {
        "gains": "normalized_rewards",
        "lap": "partial_statistics",
        "place": "ring_index",
        "tally": "statistics",
    },
    ("inputs", "mean", "means", "rivals", "uncertainty"): {"rivals": "stage_means"},
    ("by_action", "overall", "stacker", "trust"): {"trust": "stage_log_weights"},
    ("previous", "sample", "sizes", "strays", "widened", "window"): {"strays": "tail_counts"},
    ("count", "outside", "seen", "wait", "window"): {
        "outside": "outside_share",
        "seen": "seen_range",
        "wait": "shrink_count",
    },
    ("category", "personal", "predictions", "probabilities", "shared", "ticket"): {
        "ticket": "table_handle"
    },
    ("known", "period", "ticket"): {"ticket": "table_handle"},
    ("category", "expert", "personal", "role", "round", "since", "ticket"): {
        "since": "start_round",
        "ticket": "table_handle",
    },
    ("exp3", "role", "since", "visits"): {"since": "start_round"},
    ("category", "period", "shelf"): {"shelf": "stored_periods"},
    ("bonus", "cover", "credit"): {"credit": "estimate_weights"},
    ("complexity", "earned", "number", "rho", "rounds", "states"): {"earned": "estimated_rewards"},
    ("home", "pages", "point"): {"home": "nearest_page"},
    ("centres", "clock", "last_split", "last_used", "pages", "sizes"): {"clock": "count"},
    ("logs", "memory", "squares"): {"logs": "log_parameters", "squares": "squared_gradients"},
    ("levels", "tallies"): {"levels": "level_log_weights", "tallies": "statistics"},
}
# A stateless inner learner leaves these fields with no arrays, and so out of a layout.
_OPTIONAL_FIELDS = {"row", "states"}


def rename_fields(
    layout: list[str], table: dict[tuple[str, ...], dict[str, str]] = RENAMED_FIELDS
) -> list[str]:
    """The layout's entries, with the new names in their paths."""
    entries = [re.split(r"(?=\.\w|\[|: )", entry) for entry in layout]
    children = collections.defaultdict(set)
    for parts in entries:
        for index, part in enumerate(parts):
            children[tuple(parts[:index])].add(part.removeprefix("."))
    renames = {frozenset(old) - _OPTIONAL_FIELDS: new for old, new in table.items()}

    def rename_part(parts: list[str], index: int) -> str:
        fields = frozenset(children[tuple(parts[:index])]) - _OPTIONAL_FIELDS
        new_name = renames.get(fields, {}).get(parts[index].removeprefix("."))
        return f".{new_name}" if new_name else parts[index]

    return ["".join(rename_part(parts, index) for index in range(len(parts))) for parts in entries]
